//! One module a capability: how an author registers it, and how its requests are answered.

pub mod channel;
pub mod hook;
pub mod interceptor;
pub mod model;
pub mod observer;
pub mod policy;
pub mod realtime;
pub mod route;
pub mod slot;
pub mod tool;
pub mod tool_result;

use gateway_protocol::Methods;

use crate::session::route;

pub fn route_all(methods: &mut Methods) {
    route(methods, tool::call);
    route(methods, hook::run);
    route(methods, interceptor::run);
    route(methods, policy::check);
    route(methods, policy::check_run);
    route(methods, observer::tell);
    route(methods, channel::receive);
    route(methods, channel::verify);
    route(methods, channel::deliver);
    route(methods, channel::start);
    route(methods, channel::stop);
    route(methods, self::route::call);
    route(methods, realtime::wire::start);
    route(methods, realtime::wire::audio);
    route(methods, realtime::wire::text);
    route(methods, realtime::wire::stop);
    route(methods, model::chat);
    route(methods, slot::call);
}
