use askama::Template;
use clap::ValueEnum;

use crate::{
    admin::audit::{self, AuditView},
    dashboard::{
        page::{Content, Page},
        parts::{Badge, Prose},
        visit::Visit,
    },
    error::Result,
    store::AuditKind,
};

#[derive(Template)]
#[template(path = "pages/audit.html")]
pub struct Audit {
    kind: Option<AuditKind>,
    entries: Vec<AuditView>,
}

impl Page for Audit {
    const SECTION: &'static str = "/audit";

    async fn show(visit: &Visit) -> Result<Content> {
        let kind = AuditKind::from_str(visit.query.get("kind"), true).ok();
        let entries = visit.read(audit::List { kind, agent: None, since: None, count: 200 }).await?;
        Content::new("Audit", Self { kind, entries })
    }
}
