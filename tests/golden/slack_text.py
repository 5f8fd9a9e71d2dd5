"""Slack messages as text that reads well in a diff."""

import json


def _block(block):
    match block:
        case {"type": "section", "text": {"text": markup}} if "accessory" not in block:
            return markup
        case {"text": {"text": markup}, "accessory": {"text": {"text": label}, "value": value}}:
            return f"{markup}\n[{label}: {value}]"
        case {"type": "context", "elements": [{"text": markup}]}:
            return f"[small] {markup}"
    return json.dumps(block, ensure_ascii=False)


def as_text(*messages):
    return "".join(
        "\n".join([f"=== Slack: {message.text}", *map(_block, message.blocks), ""])
        for message in messages
    )
