use viewkeep::{Keyspace, MaterializedView, Result};

#[derive(MaterializedView)]
#[table(orders, key(id))]
#[view(by_status, key(status, id))] // new
struct Order {
    id: i32,
    customer: String,
    status: String,
    cents: i64,
}

pub async fn add_view(keyspace: &Keyspace) -> Result<String> {
    keyspace.sync::<Order>().await?;
    Ok("synced".into())
}

pub async fn list(keyspace: &Keyspace, status: &str) -> Result<String> {
    let orders = keyspace.table::<Order>().await?;
    let found: Vec<Order> = orders.by_status(status).all().await?;
    let line = |order: &Order| format!("order {}: {}, {} cents", order.id, order.customer, order.cents);
    Ok(found.iter().map(line).collect::<Vec<_>>().join("\n"))
}
