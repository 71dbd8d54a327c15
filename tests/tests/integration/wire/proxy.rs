//! A process whose requests pass a proxy, which tells the protocol's steps apart.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, TcpListener, ToSocketAddrs},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use scylla::{
    client::{session::Session, session_builder::SessionBuilder},
    errors::DbError,
};
use scylla_proxy::{
    Condition, Node, Proxy, Reaction, RequestFrame, RequestOpcode, RequestReaction, RequestRule, ResponseFrame,
    ResponseReaction, ResponseRule, RunningProxy, ShardAwareness,
};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use viewkeep::Keyspace;

use super::{Order, OrderTable, Shop};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Read,
    Claim,
    Validate,
    Commit,
    Withdraw,
}

/// How often a fault strikes.
pub const ONCE: usize = 1;
pub const ALWAYS: usize = usize::MAX;

/// A withdrawal is a claim's statement with a TTL of 0, which the claim's 8-byte id follows.
const NO_TTL: &[u8] = &[0, 0, 0, 4, 0, 0, 0, 0, 0, 0, 0, 8];

const WARNING_FLAG: u8 = 0x08;

#[derive(Clone, Copy)]
pub struct Patience {
    pub timeout: Duration,
    pub lease: Duration,
}

/// Enough to outwait a lost request.
pub const PATIENT: Patience = Patience { timeout: Duration::from_secs(60), lease: Duration::from_secs(30) };
pub const HASTY: Patience = Patience { timeout: Duration::from_secs(4), lease: Duration::from_secs(1) };

type Feedback<Frame> = (Frame, Option<u16>);

pub struct Wire {
    pub session: Arc<Session>,
    pub keyspace: Keyspace,
    pub orders: OrderTable,
    /// The text of each `PREPARE` that `sent` has come across.
    pub prepared: Vec<String>,
    direct: Arc<Session>,
    texts: BTreeMap<Bytes, String>,
    proxy: RunningProxy,
    tap: UnboundedSender<Feedback<RequestFrame>>,
    requests: UnboundedReceiver<Feedback<RequestFrame>>,
    responses: UnboundedReceiver<Feedback<ResponseFrame>>,
}

impl Wire {
    pub async fn new(shop: &Shop, patience: Patience) -> Self {
        Self::with_session(shop, patience, |builder| builder).await
    }

    /// Returns once the process has written, and so has prepared all that a write needs.
    pub async fn with_session(shop: &Shop, patience: Patience, set_up: fn(SessionBuilder) -> SessionBuilder) -> Self {
        let cassandra = shop.test.cassandra();
        assert!(cassandra.ca_file().is_none(), "the proxy cannot read TLS; run with `--skip wire`");
        let real = cassandra.nodes()[0].to_socket_addrs().unwrap().next().unwrap();
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap();
        let ((tap, requests), (response_tap, responses)) = (unbounded_channel(), unbounded_channel());
        let on_request =
            RequestRule(Condition::True, RequestReaction::noop().with_feedback_when_performed(tap.clone()));
        let on_response =
            ResponseRule(Condition::True, ResponseReaction::noop().with_feedback_when_performed(response_tap));
        let node = Node::new(real, address, ShardAwareness::Unaware, Some(vec![on_request]), Some(vec![on_response]));
        let proxy = Proxy::new([node]);
        let mut translation = proxy.translation_map();
        translation.insert(address, address);
        let proxy = proxy.run().await.unwrap();

        let mut builder = cassandra.session_builder().address_translator(Arc::new(translation));
        builder.config.known_nodes.clear();
        let builder = set_up(builder.known_node_addr(address).fetch_schema_metadata(false));
        let session = Arc::new(Box::pin(builder.build()).await.unwrap());
        let keyspace =
            Keyspace::builder(session.clone(), &shop.test.name).timeout(patience.timeout).lease(patience.lease).build();
        // A busy machine may need more than a hasty process gives it.
        let open = async || {
            let orders = keyspace.table::<Order>().await?;
            orders.put(&Order::new()).await.map(|()| orders)
        };
        let mut orders = open().await;
        for _ in 0..5 {
            if orders.is_err() {
                orders = open().await;
            }
        }
        let (orders, direct) = (orders.unwrap(), shop.test.session.clone());
        let (prepared, texts) = Default::default();
        let mut wire = Self { session, keyspace, orders, prepared, direct, texts, proxy, tap, requests, responses };
        wire.sent().await;
        wire
    }

    /// Replaces the faults. Each strikes its step so many times, and the first that applies wins.
    pub fn inject(&mut self, faults: impl IntoIterator<Item = (Step, usize, RequestReaction)>) {
        let faults = faults
            .into_iter()
            .map(|(step, times, reaction)| (self.condition(step).and(Condition::TrueForLimitedTimes(times)), reaction));
        self.set_rules(faults.collect());
    }

    pub fn set_rules(&mut self, rules: Vec<(Condition, RequestReaction)>) {
        let rules = rules.into_iter().chain([(Condition::True, RequestReaction::noop())]);
        let rules = rules.map(|(when, what)| RequestRule(when, what.with_feedback_when_performed(self.tap.clone())));
        self.proxy.running_nodes[0].change_request_rules(Some(rules.collect()));
    }

    /// What a node answers once it has evicted the step's statement.
    pub fn eviction(&self, step: Step) -> RequestReaction {
        RequestReaction::forge_with_error(DbError::Unprepared { statement_id: self.id_of(step) })
    }

    /// The requests since the last call, with no step for those that are not the protocol's. The polls
    /// of the catalog and the driver's own traffic are left out.
    pub async fn sent(&mut self) -> Vec<(Option<Step>, RequestFrame)> {
        let mut sent = Vec::new();
        while let Ok((frame, _)) = self.requests.try_recv() {
            match frame.opcode {
                RequestOpcode::Prepare => {
                    let text = String::from_utf8(frame.body[4..].to_vec()).unwrap();
                    if !self.texts.values().any(|known| *known == text) {
                        let id = self.direct.prepare(&*text).await.unwrap().get_id().clone();
                        self.texts.insert(id, text.clone());
                    }
                    self.prepared.push(text);
                }
                RequestOpcode::Query | RequestOpcode::Execute | RequestOpcode::Batch => {
                    let named = self.texts.iter().filter(|(id, _)| contains(&frame.body, id));
                    let texts: Vec<&str> = named.map(|(_, text)| &**text).collect();
                    let is_aside = |text: &[u8]| contains(text, b"viewkeep_catalog") || contains(text, b" system");
                    if !is_aside(&frame.body) && !texts.iter().any(|text| is_aside(text.as_bytes())) {
                        let step = texts.iter().filter_map(|text| step_of(text)).max();
                        let is_withdrawal = step == Some(Step::Claim) && contains(&frame.body, NO_TTL);
                        sent.push((if is_withdrawal { Some(Step::Withdraw) } else { step }, frame));
                    }
                }
                _ => {}
            }
        }
        sent
    }

    pub async fn steps(&mut self) -> Vec<Step> {
        self.sent().await.into_iter().map(|(step, _)| step.expect("a request is no step of the protocol")).collect()
    }

    /// How many responses since the last call carried a warning.
    pub fn warnings(&mut self) -> usize {
        let responses = std::iter::from_fn(|| self.responses.try_recv().ok());
        responses.filter(|(frame, _)| frame.params.flags & WARNING_FLAG != 0).count()
    }

    /// The statement that a lone update sends at a step.
    fn id_of(&self, step: Step) -> Bytes {
        let step = if step == Step::Withdraw { Step::Claim } else { step };
        let is_it = |text: &str| {
            step_of(text) == Some(step)
                && !text.contains(" IN ")
                && match step {
                    Step::Read => text.contains("WRITETIME") && text.contains(".orders "),
                    Step::Validate => !text.contains("WRITETIME"),
                    Step::Commit => text.starts_with("UPDATE") && text.contains(".viewkeep_claims_orders "),
                    Step::Claim | Step::Withdraw => true,
                }
        };
        self.texts.iter().find(|(_, text)| is_it(text)).expect("the step's statement is prepared").0.clone()
    }

    fn condition(&self, step: Step) -> Condition {
        let has = |bytes: &[u8]| Condition::BodyContainsCaseSensitive(bytes.into());
        let names_it = has(&self.id_of(step));
        match step {
            Step::Claim => names_it.and(Condition::not(has(NO_TTL))),
            Step::Withdraw => names_it.and(has(NO_TTL)),
            Step::Read | Step::Validate | Step::Commit => names_it,
        }
    }
}

fn step_of(cql: &str) -> Option<Step> {
    match (cql.split(' ').next()?, cql.contains(".viewkeep_claims_orders "), cql.contains(".orders")) {
        ("SELECT", true, _) => Some(Step::Validate),
        ("UPDATE", true, _) if !cql.contains("mark") => Some(Step::Claim),
        ("SELECT", _, true) => Some(Step::Read),
        ("UPDATE" | "DELETE", true, _) | ("INSERT" | "UPDATE" | "DELETE", _, true) => Some(Step::Commit),
        _ => None,
    }
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

/// Adds to a reaction that the node gets the request, and that its reply is lost.
///
/// The proxy cannot pair a reply with its request. So the request moves to a reserved stream, and the driver
/// discards what comes back on that.
pub fn delivered(reaction: RequestReaction) -> RequestReaction {
    let divert = RequestReaction::transform_frame(Arc::new(|mut frame: RequestFrame| {
        frame.params.stream = -2;
        frame
    }));
    RequestReaction { to_addressee: divert.to_addressee, ..reaction }
}
