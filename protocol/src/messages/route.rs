use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Base64, HttpResponse, Pairs, or_default};
use crate::Request;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RouteSpec {
    /// It serves `/plugin-routes/{prefix}/…`, once the operator has enabled that.
    pub prefix: String,
}

/// An HTTP request from anyone at all, without the operator's credentials.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RouteCall {
    pub prefix: String,
    pub method: String,
    /// The decoded segments after the prefix.
    #[serde(default, deserialize_with = "or_default")]
    pub path: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub query: Pairs,
    #[serde(default, deserialize_with = "or_default")]
    pub headers: Pairs,
    #[serde(default, deserialize_with = "or_default")]
    pub body: Base64,
}

impl Request for RouteCall {
    const METHOD: &'static str = "route/call";
    type Reply = HttpResponse;
}
