use std::time::Duration;

use indicatif::ProgressBar;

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

    pub fn step(&self, doing: &'static str) {
        self.0.set_message(doing);
        if !self.0.is_hidden() {
            self.0.enable_steady_tick(Duration::from_millis(100));
        }
    }

    pub fn clear(&self) {
        self.0.disable_steady_tick();
        self.0.finish_and_clear();
    }
}
