use std::{ops::Deref, sync::Arc};

use crate::HttpRequest;

/// A platform's request, exactly as it arrived. It is cheap to clone, and dereferences to the [`HttpRequest`].
pub struct Webhook<Config>(Arc<(Config, HttpRequest)>);

impl<Config> Webhook<Config> {
    pub(super) fn new(config: Config, request: HttpRequest) -> Self {
        Self(Arc::new((config, request)))
    }

    /// The settings of the connection that it arrived on.
    pub fn config(&self) -> &Config {
        &self.0.0
    }
}

impl<Config> Clone for Webhook<Config> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Config> Deref for Webhook<Config> {
    type Target = HttpRequest;

    fn deref(&self) -> &HttpRequest {
        &self.0.1
    }
}
