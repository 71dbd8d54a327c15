//! What the claims table takes on disk beside its base, for rows that were put once.

use std::path::Path;

use anyhow::{Result, ensure};
use futures::stream;
use viewkeep::MaterializedView;
use walkdir::WalkDir;

use crate::{check, db::Db, peers::Kind, report, rows::Setup, sstables};

#[derive(MaterializedView)]
#[table(small, key(id))]
#[view(by_customer, key(customer, id))]
#[view(by_day, key(day, id))]
#[view(by_city, key(city, id))]
struct Small {
    id: i64,
    customer: i64,
    day: i32,
    city: String,
    status: String,
    cents: i32,
}

fn small(id: i64) -> Small {
    Small {
        id,
        customer: fastrand::i64(0..100_000),
        day: fastrand::i32(0..1000),
        city: format!("city {}", fastrand::u32(0..1000)),
        status: ["open", "paid", "shipped", "delivered"][fastrand::usize(..4)].into(),
        cents: fastrand::i32(0..100_000),
    }
}

pub async fn run(db: &Db, setup: &Setup, rows: usize, data_dir: Option<&Path>) -> Result<()> {
    ensure!(data_dir.is_none_or(Path::is_dir), "--data-dir is no directory");
    let items = Setup { rows, ..setup.clone() }.new_items();
    Kind::Viewkeep.open(db, setup.views).await?.load(items, setup.in_flight).await?;
    let keyspace = db.viewkeep();
    keyspace.sync::<Small>().await?;
    let loaded = keyspace.table::<Small>().await?.load(stream::iter((0..rows as i64).map(small))).await?;
    ensure!(loaded.failed.is_empty(), "the table was not filled");
    sstables::flush(db).await?;

    let views = ["customer", "day", "city"].map(|key| (format!("small_by_{key}"), key.to_owned()));
    let columns = "id, customer, day, city, status, cents";
    let wrong = check::wrong_rows(db, columns, &("small".into(), "id".into()), &views).await?;
    ensure!(
        wrong == 0 && Kind::Viewkeep.wrong_rows(db, setup.views).await? == Some(0),
        "viewkeep left wrong view rows"
    );

    for (title, base) in [("100-byte rows", Kind::Viewkeep.tables(setup.views).base), ("small rows", "small".into())] {
        let claims = format!("viewkeep_claims_{base}");
        let text = if let Some(dir) = data_dir {
            let (claims, base) =
                (bytes_in_files(dir, &db.keyspace, &claims)?, bytes_in_files(dir, &db.keyspace, &base)?);
            format!("claims {:.2} times the base: {claims} and {base} bytes in files, views right", claims / base)
        } else {
            let (claims, base) =
                (sstables::mebibytes(db, &claims).await? as f64, sstables::mebibytes(db, &base).await? as f64);
            let rounding = db.nodes().len() as f64;
            let (least, most) = ((claims - rounding) / base, claims / (base - rounding));
            format!("claims {least:.2} to {most:.2} times the base: {claims} and {base} MiB, rounded up, views right")
        };
        report::note(&format!("disk: {rows} {title}"), "viewkeep", &text);
    }
    Ok(())
}

/// The size of the files in every `<keyspace>/<table>-<id>` under `dir`: data, indexes and filters.
fn bytes_in_files(dir: &Path, keyspace: &str, table: &str) -> Result<f64> {
    let is_of_table = |folder: &Path| {
        folder.parent().is_some_and(|parent| parent.ends_with(keyspace))
            && folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&format!("{table}-")))
    };
    let mut bytes = 0;
    for entry in WalkDir::new(dir) {
        let entry = entry?;
        if entry.file_type().is_file() && entry.path().parent().is_some_and(is_of_table) {
            bytes += entry.metadata()?.len();
        }
    }
    ensure!(bytes > 0, "there is no SSTable of `{table}` under {}", dir.display());
    Ok(bytes as f64)
}
