"""Messages that only the person who asked can see: help, errors and choices."""

from bot.slack import blocks
from bot.slack.blocks import Message, code, escape
from diagnosis import AmbiguousTarget, BadTarget, TargetError, spelled

CHOOSE = "choose"
# More buttons would fill a phone's screen.
_MOST_CHOICES = 10
# Half of what one section can hold.
_LONGEST_PROBLEM = 1500


def usage(command: str) -> Message:
    examples = {
        "web-7d9": "a pod or workload, by its name or the start of it",
        "shop/web": "the same, in one namespace",
        "deploy/web -n shop": "a Deployment, or any other kind that owns pods, such as a CronJob",
        "node/worker-7": "what is stuck on a node, or because of it",
        "": "everything that is stuck, by culprit",
        "-n shop": "everything that is stuck in one namespace",
        "--drain worker-7": "what a drain would do, for a node or a label selector",
        "--lose topology.kubernetes.io/zone=eu-1a": "what an outage of these nodes would do",
    }
    lines = [f"• {code(f'{command} {text}'.strip())}: {what}" for text, what in examples.items()]
    intro = "I say why a pod is Pending, and which fixes would work."
    outro = "You can also paste a row of `kubectl get pods`. The answer goes to the whole channel."
    return blocks.message(intro, blocks.sections("\n".join([intro, *lines, outro])))


def problem(text: str) -> Message:
    return blocks.message(f"⚠️ {blocks.clip(text, _LONGEST_PROBLEM)}")


def no_such_target(error: TargetError, command: str) -> Message:
    shown = [spelled(ref) for ref in error.choices[:_MOST_CHOICES]]
    if isinstance(error, AmbiguousTarget):
        prompt = "Which one?"
    elif isinstance(error, BadTarget):
        prompt = f"{code(f'{command} help')} has examples."
    else:
        prompt = "Did you mean:" if shown else f"{code(command)} with no name lists what is stuck."
    lines = [f"{escape(error.problem)} {prompt}", *(f"• {code(target)}" for target in shown)]
    if more := len(error.choices) - len(shown):
        lines.append(f"• and {more} more: type more of the name, or add `-n NAMESPACE`")
    body = blocks.sections("\n".join(lines))
    if shown:
        buttons = (blocks.button(t, f"{CHOOSE}-{n}", t) for n, t in enumerate(shown))
        body.append(blocks.actions(*buttons))
    return blocks.message(error.problem, body)
