use viewkeep::{Keyspace, MaterializedView, Result};

#[derive(MaterializedView)]
#[table(orders, key(id))]
#[view(by_status, key(status, id))]
#[total(per_customer, key(customer), count(orders), sum(cents as spent))] // new
struct Order {
    id: i32,
    customer: String,
    status: String,
    cents: i64,
}

pub async fn add_total(keyspace: &Keyspace) -> Result<String> {
    keyspace.sync::<Order>().await?;
    Ok("synced".into())
}

/// Places order 5, and reads what its customer has spent.
pub async fn buy(keyspace: &Keyspace) -> Result<String> {
    let orders = keyspace.table::<Order>().await?;
    orders.put(&Order { id: 5, customer: "ada".into(), status: "open".into(), cents: 350 }).await?;

    let total: Option<OrderPerCustomer> = orders.per_customer("ada").await?;
    let (count, cents) = total.map_or((0, 0), |total| (total.orders, total.spent));
    Ok(format!("ada has spent {cents} cents on {count} orders"))
}
