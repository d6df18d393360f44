use super::{Clearance, Tables};
use crate::package::Kind;

impl Tables {
    /// What the config names but cannot use. Ask once no plugin is starting.
    pub fn warnings(&self) -> Vec<String> {
        let (config, mut warnings) = (&self.config, Vec::new());
        let mut require = |kind, name: &String, key: String| {
            if !self.knows(kind, name) {
                warnings.push(format!("`{key}` names `{name}`, but {}", self.missing(kind, name).message));
            }
        };
        for (name, agent) in &config.agents {
            agent.tools.iter().for_each(|grant| require(Kind::Tool, grant, format!("agents.{name}.tools")));
            agent.hooks.iter().for_each(|hook| require(Kind::Hook, hook, format!("agents.{name}.hooks")));
        }
        config
            .models
            .iter()
            .for_each(|(name, model)| require(Kind::Model, &model.api, format!("models.{name}.api")));
        config.policy_scope.keys().for_each(|policy| require(Kind::Policy, policy, "policy_scope".into()));

        let is_listed = |hook: &String| config.agents.values().any(|agent| agent.hooks.contains(hook));
        let listed = self.hooks.iter().filter(|(name, _)| is_listed(name));
        warnings.extend(listed.filter_map(|(_, hook)| Some(hook.as_ref().err()?.message.clone())));
        for policy in &self.policies {
            let is_idle = |pattern: &&String| !self.tools.all().any(|tool| tool.is_guarded_by(pattern));
            let idle = policy.spec.tools.iter().flatten().filter(is_idle);
            warnings.extend(
                idle.map(|pattern| format!("policy `{}` checks `{pattern}`, which is no tool", policy.name)),
            );
        }
        for (name, connection) in &config.connections {
            warnings.extend(self.line(name, connection).err().map(|off| off.message));
            let Ok(agent) = config.agent(connection.agent.as_deref()) else { continue };
            let clearance = Clearance::of_connection(name, connection.classification);
            for tool in self.tools.offered_to(Some(agent)).filter(|tool| tool.level > Some(clearance.level)) {
                let (agent, name, level, clearance) =
                    (&agent.name, &tool.full_name, tool.level.unwrap_or_default(), clearance.describe());
                warnings.push(format!("agent `{agent}` can never use `{name}` on one of its connections: it is {level}, and {clearance}"));
            }
        }
        warnings
    }
}
