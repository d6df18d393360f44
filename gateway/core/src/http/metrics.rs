//! `/metrics`. The registry is rebuilt for each scrape, so that a removed plugin's series disappear.

use std::sync::Arc;

use axum::{extract::State, http::header, response::IntoResponse};
use prometheus::{Counter, Gauge, Opts, Registry, TEXT_FORMAT, TextEncoder};

use crate::{
    app::Gateway,
    base::error::{Error, Result},
    plugins::state::{Plugin, State as PluginState},
};

#[derive(Default)]
struct Scrape(Registry);

pub async fn scrape(State(gateway): State<Arc<Gateway>>) -> Result<impl IntoResponse> {
    let scrape = Scrape::default();
    for plugin in gateway.host.plugins().await {
        scrape.plugin(&plugin).map_err(Error::internal)?;
    }
    for (share, waits) in gateway.messaging.waits() {
        for (connection, count) in waits.counts() {
            let named =
                Opts::new("gateway_connection_share_reached_total", "How often it waited for its share.");
            let named = named.const_label("connection", connection).const_label("share", share);
            scrape.counter(named, count as f64).map_err(Error::internal)?;
        }
    }
    scrape.store(&gateway).await.map_err(Error::internal)?;
    let text = TextEncoder::new().encode_to_string(&scrape.0.gather()).map_err(Error::internal)?;
    Ok(([(header::CONTENT_TYPE, TEXT_FORMAT)], text))
}

impl Scrape {
    fn plugin(&self, plugin: &Plugin) -> prometheus::Result<()> {
        plugin.metrics.collectors().try_for_each(|collector| self.0.register(collector))?;
        let named = |name: &str, help: &str| Opts::new(name, help).const_label("plugin", &plugin.name);
        if plugin.state() != PluginState::Disabled {
            self.gauge(
                named("gateway_plugin_up", "Whether an enabled plugin takes calls."),
                u8::from(plugin.state().is_up()).into(),
            )?;
        }
        self.counter(
            named("gateway_plugin_restarts_total", "Restarts after a failure."),
            plugin.restarts().into(),
        )?;
        for (share, count) in plugin.log.shares_reached.counts() {
            let named = named("gateway_plugin_share_reached_total", "How often it was held to its share.");
            self.counter(named.const_label("share", share), count as f64)?;
        }
        let vitals = plugin.vitals.lock();
        self.counter(named("gateway_plugin_cpu_seconds_total", "Of all its processes."), vitals.cpu_seconds)?;
        let memory = vitals.samples.back().map_or(0, |sample| sample.memory_bytes);
        self.gauge(named("gateway_plugin_memory_bytes", "Resident, in all its processes."), memory as f64)
    }

    async fn store(&self, Gateway { store, .. }: &Gateway) -> prometheus::Result<()> {
        let counts = tokio::try_join!(store.message_counts(), store.pending_approvals());
        self.gauge(
            Opts::new("gateway_store_up", "Whether the store answers."),
            u8::from(counts.is_ok()).into(),
        )?;
        let Ok((queued, approvals)) = counts else { return Ok(()) };
        for (mailbox, state) in ["inbox", "outbox"].into_iter().flat_map(|it| [(it, "pending"), (it, "dead")])
        {
            let count =
                queued.iter().find(|it| it.mailbox == mailbox && it.state == state).map_or(0, |it| it.count);
            let named = Opts::new("gateway_letters", "Messages and replies that wait, or were given up on.");
            self.gauge(named.const_label("mailbox", mailbox).const_label("state", state), count as f64)?;
        }
        self.gauge(
            Opts::new("gateway_approvals_pending", "Calls that wait for a person."),
            approvals.len() as f64,
        )
    }

    fn gauge(&self, named: Opts, value: f64) -> prometheus::Result<()> {
        let gauge = Gauge::with_opts(named)?;
        gauge.set(value);
        self.0.register(Box::new(gauge))
    }

    fn counter(&self, named: Opts, value: f64) -> prometheus::Result<()> {
        let counter = Counter::with_opts(named)?;
        counter.inc_by(value);
        self.0.register(Box::new(counter))
    }
}
