use std::time::Duration;

use viewkeep::{Keyspace, MaterializedView, Result};

#[derive(MaterializedView)]
#[table(orders, key(id))]
struct Order {
    id: i32,
    customer: String,
    status: String,
    cents: i64,
}

/// Creates the table and places four orders.
pub async fn fill(keyspace: &Keyspace) -> Result<String> {
    keyspace.sync::<Order>().await?;
    let orders = keyspace.table::<Order>().await?;
    for (id, customer, cents) in [(1, "ada", 450), (2, "ada", 1200), (3, "bob", 300), (4, "bob", 950)] {
        orders.put(&Order { id, customer: customer.into(), status: "open".into(), cents }).await?;
    }
    Ok("placed 4 orders".into())
}

/// Stands for a busy service. It keeps changing order 4, and ships it when it is told to stop.
pub async fn serve(keyspace: &Keyspace, stop: impl Future) -> Result<String> {
    let orders = keyspace.table::<Order>().await?;
    let mut stop = Box::pin(stop);
    for status in ["paid", "packed"].into_iter().cycle() {
        orders.update(4, |order| order.status = status.into()).await?;
        if tokio::time::timeout(Duration::from_millis(50), &mut stop).await.is_ok() {
            break;
        }
    }
    orders.update(4, |order| order.status = "shipped".into()).await?;
    Ok("shipped order 4".into())
}
