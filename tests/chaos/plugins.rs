//! The plugins. Each records what it does and when, and sleeps a little so that faults hit calls in flight.
//!
//! A message's text is `CONVERSATION/NUMBER`. Every odd one has the tool called on that text, which the
//! policy allows unless it ends in 7.

use gateway_tests::TestGateway;

use crate::guests;

pub const CHANNEL: &str = "post";
pub const MODEL: &str = "brain";
pub const POLICY: &str = "warden";
pub const TOOL: &str = "till";
pub const SECRET: &str = "hush";

/// Retries are as the gateway ships them. Timeouts are short enough for a pause to exceed them.
const CONFIG: &str = "
    connections.main.provider = 'post'
    models.brain.api = 'brain'
    agents.clerk.models = ['brain']
    limits.attempts = 120
    limits.retry_min = '250ms'
    limits.retry_max = '30s'
    limits.handshake = '10s'
    limits.policy = '2s'
    limits.tool = '3s'
    limits.channel = '3s'
    limits.model = '3s'
    limits.restart_max = '1s'
    limits.history = 1000
    limits.turns_per_minute = 1000";

const IMPORTS: &str = "\n    import asyncio, base64, hmac, json, random, time";

const CHANNEL_CODE: &str = r#"
    @plugin.channel("post")
    class Post(Channel):
        async def authenticate(self, webhook):
            expected = hmac.new(webhook.config["secret"].encode(), webhook.body, "sha256").hexdigest()
            return hmac.compare_digest(expected, webhook.header("x-signature") or "")

        async def parse(self, webhook):
            message = webhook.json()
            files = [Attachment(data=pdf.encode()) for pdf in [message.pop("pdf", None)] if pdf]
            return [Message(**message, attachments=files)]

        async def deliver(self, delivery):
            if delivery.config.get("guests"):
                return note("guests", {"at": time.time(), "to": delivery.to, "key": delivery.key, "text": delivery.text})
            reply = json.loads(delivery.text)
            note("deliveries", {"at": time.time(), "to": delivery.to, "key": delivery.key, "reply": reply})
            await asyncio.sleep(random.uniform(0, 0.1))
"#;

const MODEL_CODE: &str = r#"
    @plugin.model
    async def brain(call):
        heard = [it["content"] for it in call.messages if it["role"] == "user"]
        said = [json.loads(it["content"])["text"] for it in call.messages if it["role"] == "assistant" and it.get("content")]
        text, last, thinking = heard[-1], call.messages[-1], random.uniform(0.02, 0.4)
        result = last["content"] if last["role"] == "tool" else None
        note("requests", {"at": time.time(), "text": text, "thinking": thinking, "result": result})
        await asyncio.sleep(thinking)
        conversation, number = text.split("/")
        if result is None and int(number) % 2:
            return {"tool_calls": [{"function": {"name": "charge", "arguments": {"text": text}}}]}
        earlier = [f"{conversation}/{it}" for it in range(int(number))]
        return json.dumps({"text": text, "result": result, "is_history_whole": heard[:-1] == said == earlier})
"#;

const POLICY_CODE: &str = r#"
    @plugin.policy(tools=["charge"])
    async def warden(call):
        await asyncio.sleep(random.uniform(0, 0.05))
        if call.args["text"].endswith("7"):
            return Decision.deny("never a seven")
        note("allows", {"at": time.time(), "text": call.args["text"]})
        return Decision.allow()
"#;

const TOOL_CODE: &str = r#"
    @plugin.tool
    async def charge(text: str):
        note("runs", {"at": time.time(), "text": text})
        await asyncio.sleep(random.uniform(0, 0.2))
        return f"charged {text}"
"#;

/// What the model was told of its call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Charged,
    Forbidden,
    PolicyDown,
    /// The call was interrupted, or the tool was down.
    Failed,
}

impl Outcome {
    pub fn of(result: &str) -> Self {
        match result {
            _ if result.starts_with("charged ") => Self::Charged,
            _ if result.contains("never a seven") => Self::Forbidden,
            _ if result.contains("could not be consulted") => Self::PolicyDown,
            _ => Self::Failed,
        }
    }
}

pub fn is_forbidden(text: &str) -> bool {
    text.ends_with('7')
}

pub async fn test_gateway(rounds: u32) -> TestGateway {
    let gateway = TestGateway::new(&[]).await;
    for (name, code) in [
        (CHANNEL, CHANNEL_CODE),
        (MODEL, &[MODEL_CODE, guests::MODEL_CODE].concat()),
        (POLICY, POLICY_CODE),
        (TOOL, TOOL_CODE),
    ] {
        gateway.plugin(name, &format!("{IMPORTS}{code}"));
    }
    gateway.config(&format!("{CONFIG}\n{}", guests::config(rounds)));
    gateway
}
