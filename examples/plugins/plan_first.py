# /// script
# [tool.gateway]
# version = "1.0.0"
# description = "Has the model write a plan before it uses any tool"
# provides = ["slot:plan_first"]
# ///
"""A harness: it drives the whole turn, and each tool call still passes the gateway's gate.

[agents.clerk]
slots = { harness = "plan_first" }
"""

from gateway_sdk import HarnessCall, Plugin, PluginError

MOST_STEPS = 20

plugin = Plugin()


@plugin.slot("harness")
def plan_first(turn: HarnessCall) -> str:
    # The tools are named and not offered, so that the answer can only be a plan.
    names = ", ".join(tool["function"]["name"] for tool in turn.tools) or "none"
    request = f"Before you answer, write a short plan. The tools that you will have: {names}."
    messages = [*turn.messages, {"role": "user", "content": request}]
    messages.append(turn.ctx.ask_model(messages).message)
    messages.append({"role": "user", "content": "Follow your plan, then answer."})

    for _ in range(MOST_STEPS):
        reply = turn.ctx.ask_model(messages, turn.tools)
        if not reply.tool_calls:
            turn.stream(reply.text)
            return reply.text
        messages += [reply.message, *map(turn.ctx.run_tool_call, reply.tool_calls)]
    raise PluginError(f"the plan is not done after {MOST_STEPS} steps; ask for less at a time")
