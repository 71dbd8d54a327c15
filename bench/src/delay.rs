//! Proxies that put a network's delay between the client and the nodes.

use std::{net::SocketAddr, time::Duration};

use anyhow::Result;
use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    time::{Instant, sleep_until},
};

/// Starts one for each node, which holds back its replies for `delay`. Gives their addresses.
///
/// Each has its node's host, and all have one port, as the driver dials every node at the port of the first.
pub async fn proxies(nodes: &[String], delay: Duration) -> Result<Vec<SocketAddr>> {
    let mut proxies = Vec::new();
    for node in nodes {
        let node: SocketAddr = node.parse()?;
        let listener = TcpListener::bind((node.ip(), proxies.first().map_or(0, SocketAddr::port))).await?;
        proxies.push(listener.local_addr()?);
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(forward(client, node, delay));
            }
        });
    }
    Ok(proxies)
}

async fn forward(mut client: TcpStream, node: SocketAddr, delay: Duration) -> Result<()> {
    let mut node = TcpStream::connect(node).await?;
    client.set_nodelay(true)?;
    node.set_nodelay(true)?;
    let ((mut from_client, mut to_client), (mut from_node, mut to_node)) = (client.split(), node.split());
    let (hold, mut held) = mpsc::unbounded_channel();
    let receive = async {
        let mut buffer = vec![0; 64 << 10];
        while let length @ 1.. = from_node.read(&mut buffer).await? {
            hold.send((Instant::now() + delay, buffer[..length].to_vec()))?;
        }
        Ok(())
    };
    let pass_on = async {
        while let Some((due, bytes)) = held.recv().await {
            sleep_until(due).await;
            to_client.write_all(&bytes).await?;
        }
        Ok(())
    };
    tokio::select! {
        copied = io::copy(&mut from_client, &mut to_node) => Ok(copied.map(drop)?),
        ended = receive => ended,
        ended = pass_on => ended,
    }
}
