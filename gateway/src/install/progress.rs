use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

/// Shows the step under way on a terminal, and nothing anywhere else.
#[derive(Clone)]
pub struct Progress(ProgressBar);

impl Progress {
    pub fn on_terminal() -> Self {
        Self(ProgressBar::new_spinner())
    }

    pub fn hidden() -> Self {
        Self(ProgressBar::hidden())
    }

    pub fn step(&self, doing: impl Into<String>) {
        self.show("{spinner} {msg}", doing.into());
    }

    /// A step that counts bytes, with [`Progress::advance`].
    pub fn transfer(&self, doing: impl Into<String>, total: Option<u64>) {
        total.inspect(|total| self.0.set_length(*total));
        let template = if total.is_some() {
            "{spinner} {msg} {bar:30} {bytes}/{total_bytes}"
        } else {
            "{spinner} {msg} {bytes}"
        };
        self.show(template, doing.into());
    }

    pub fn advance(&self, bytes: usize) {
        self.0.inc(bytes as u64);
    }

    pub fn clear(&self) {
        self.0.disable_steady_tick();
        self.0.finish_and_clear();
    }

    fn show(&self, template: &str, doing: String) {
        self.0.reset();
        self.0.set_style(ProgressStyle::with_template(template).expect("the templates are well-formed"));
        self.0.set_message(crate::text::printable(&doing));
        if !self.0.is_hidden() {
            self.0.enable_steady_tick(Duration::from_millis(100));
        }
    }
}
