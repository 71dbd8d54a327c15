//! Writes that share requests, on paused time.

use std::{sync::Arc, time::Duration};

use futures::future::{join, join_all};
use tokio::time::{Instant, sleep};
use viewkeep::{
    MaterializedView,
    internals::{Clock, store::MemoryStore},
};
use viewkeep_tests::TestStore;

#[derive(MaterializedView)]
#[table(notes, key(id), immutable)]
#[view(by_author, key(author, id))]
struct Note {
    id: i32,
    author: i32,
    text: String,
}

#[tokio::test(start_paused = true)]
async fn a_small_write_is_not_held_up_by_a_stream_of_those_that_go_alone() {
    const LATENCY: Duration = Duration::from_millis(20);
    let store = TestStore::new(Arc::new(MemoryStore::new("test", Clock::system())));
    let slow = store.on_write(async |store, write| {
        sleep(LATENCY).await;
        write.send(&*store).await
    });
    let keyspace = slow.process();
    keyspace.sync::<Note>().await.unwrap();
    let notes = &keyspace.table::<Note>().await.unwrap();
    let put_after = async |millis: u64, bytes| {
        sleep(Duration::from_millis(millis)).await;
        let began = Instant::now();
        // With no claim to wait for, the commits come as evenly as the calls.
        notes.put(&Note { id: millis as i32, author: 0, text: "x".repeat(bytes) }).await.unwrap();
        began.elapsed()
    };
    let large = join_all((0..500).map(|at| put_after(2 * at, 2000)));
    let (_, small) = join(large, put_after(201, 1)).await;
    assert!(small < 2 * LATENCY, "{small:?}");
}
