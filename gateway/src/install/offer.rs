//! What the operator is asked to agree to.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Candidate;
use crate::{
    host::Release,
    package::{Provide, scan::Report},
};

#[derive(Serialize)]
pub struct Offer {
    pub name: String,
    pub description: String,
    #[serde(flatten)]
    pub release: Release,
    pub scan: Report,
    pub warnings: Vec<String>,
    /// The version that it takes the place of.
    pub replaces: Option<Release>,
    /// How it goes beyond that version.
    pub changes: Vec<String>,
    /// False for an update that stays within what was agreed.
    pub needs_consent: bool,
}

impl Candidate {
    pub fn offer(&self) -> Offer {
        let replaces = self.replaces.as_ref().map(|installed| installed.release.clone());
        let mut changes = replaces.as_ref().map(|old| changes(old, &self.release)).unwrap_or_default();
        changes.extend(
            self.replaces
                .as_ref()
                .filter(|it| it.is_edited)
                .map(|_| "replaces files that were edited by hand".into()),
        );
        let unproven = self.unproven.iter().map(|cause| {
            format!(
                "it did not start without its rights and settings, so it is tried again if you agree: {}",
                cause.message
            )
        });
        Offer {
            name: self.name().into(),
            description: self.manifest.description.clone(),
            release: self.release.clone(),
            scan: self.scan.clone(),
            warnings: self.warnings.iter().cloned().chain(unproven).collect(),
            needs_consent: replaces.is_none() || !changes.is_empty(),
            replaces,
            changes,
        }
    }
}

fn changes(old: &Release, new: &Release) -> Vec<String> {
    let mut changes =
        Vec::from_iter(new.rights.difference(&old.rights).map(|right| format!("now asks to {right}")));
    let (none, is_guard) = (BTreeSet::new(), |offer: &&String| {
        Provide::try_from((*offer).clone()).is_ok_and(|it| it.is_guard())
    });
    let before = old.offers.as_ref().unwrap_or(&none);
    match &new.offers {
        Some(now) => {
            changes.extend(now.difference(before).map(|offer| format!("now offers {offer}")));
            changes.extend(
                before.difference(now).filter(is_guard).map(|guard| format!("no longer guards with {guard}")),
            );
        }
        None => changes.push("does not say what it offers".into()),
    }
    if (&old.origin.source, &old.agent) != (&new.origin.source, &new.agent) {
        changes
            .push("comes from another source, and gets the data, settings and grants of the old one".into());
    }
    changes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_widens_an_update_or_drops_a_guard_is_a_change() {
        let release = |rights: &[&str], offers: &[&str]| Release {
            rights: rights.iter().map(ToString::to_string).collect(),
            offers: Some(offers.iter().map(ToString::to_string).collect()),
            ..Release::default()
        };
        let old = release(&["start processes"], &["tool:a", "tool:b", "policy:p"]);
        assert_eq!(changes(&old, &release(&[], &["tool:a", "policy:p"])), [""; 0]);
        let expected = ["now asks to read /srv", "now offers route:r", "no longer guards with policy:p"];
        assert_eq!(changes(&old, &release(&["read /srv"], &["route:r"])), expected);
    }
}
