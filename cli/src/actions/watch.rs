//! `watch`.

use serde_json::json;
use viewkeep::{Watch, upkeep::WatchEvent};

use super::{Run, kept_bases};
use crate::{
    Status,
    args::{self, set},
    console::Console,
    error::Result,
    metrics::MetricsServer,
};

impl Run<'_> {
    pub(super) async fn watch(&self, options: args::Watch) -> Result<Status> {
        let server = if options.no_listen { None } else { Some(MetricsServer::bind(options.listen).await?) };
        let mut watch = set(self.keyspace.watch(), options.target.name.as_deref(), Watch::only);
        if let (Some((base, mapping)), Some(table)) = (options.pair.base_and_mapping(), &options.target.name) {
            watch = watch.hand_kept(base, table, mapping);
        } else {
            let name = options.target.name.as_deref();
            let inventory =
                if options.repair { self.kept_inventory(name).await? } else { self.inventory(name).await? };
            for base in kept_bases(&inventory) {
                // One table that cannot be checked does not stop the check of the others.
                if let Err(error) = self.upkeep(&inventory, base).await {
                    self.console.remark(format_args!("cannot open `{base}`: {error}"));
                }
            }
        }
        let watch = if options.repair { watch.repair() } else { watch };
        let watch = set(set(watch, options.rate, Watch::rate), options.interval, Watch::interval);
        let watch = set(watch, options.parallelism, Watch::parallelism);
        let watch = set(set(watch, options.settle_time, Watch::settle_time), options.examples, Watch::examples);
        let console = self.console.clone();
        // With nowhere to print, the metrics still tell.
        let watch = watch.on_event(move |event| _ = print(&console, event));

        let Some(server) = server else { return Ok(watch.await.map(|()| Status::Ok)?) };
        self.console.remark(format_args!("serving metrics at http://{}/metrics", server.address()?));
        tokio::select! {
            ended = watch => Ok(ended.map(|()| Status::Ok)?),
            error = server.serve() => Err(error),
        }
    }
}

fn print(console: &Console, event: WatchEvent<'_>) -> Result<()> {
    match event {
        WatchEvent::Failed { .. } => console.remark(&event),
        _ => console.reports([&event])?,
    }
    match event {
        WatchEvent::Found(found) => console.json(&json!({ "found": found })),
        WatchEvent::PassEnded { name, number, counts } => {
            console.json(&json!({ "pass": { "name": name, "number": number, "counts": counts } }))
        }
        WatchEvent::Failed { name, error } => {
            console.json(&json!({ "failed": { "name": name, "error": error.to_string() } }))
        }
        _ => Ok(()),
    }
}
