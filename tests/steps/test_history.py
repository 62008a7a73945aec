import json
from datetime import date

import pytest

from kubewright.model.errors import ConfigError, KubewrightError
from kubewright.model.history import History, StoredMachine, read_history
from kubewright.model.intent import decide
from kubewright.model.load import parse
from tests.steps.test_convergence import dev
from tests.steps.world import IDENTITY

TODAY = date(2030, 1, 1)
SIGNATURE = {"4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270"}


def finished(plan, supplied=None):
    intent = decide(plan, History(), TODAY, supplied)
    machines = {node.name: StoredMachine(IDENTITY.mark(node), True) for node in plan.nodes}
    return History(intent.run, intent.text, intent.run, established=True, machines=machines)


def intent_resource(stdin):
    inputs = {"create": "cat >/dev/null", "stdin": stdin}
    return {"urn": "urn::cluster-intent", "type": "command:local:Command", "inputs": inputs}


def test_a_finished_run_is_reused_to_the_byte_until_its_certificates_are_due():
    plan = parse(dev(), "dev")
    history = finished(plan)
    assert decide(plan, history, date(2030, 6, 30)).text is history.intent_text
    due = decide(plan, history, date(2030, 7, 10))
    assert (due.run.serial, due.run.renew_before) == (2, date(2031, 7, 8))
    assert "certificates are renewed" in due.notes[0]


@pytest.mark.parametrize(("before", "after"), [(None, "abc"), ("abc", None), ("abc", "def")])
def test_the_identity_of_existing_machines_cannot_change(before, after):
    plan = parse(dev(), "dev")
    with pytest.raises(ConfigError, match="identity: cannot be added, changed or removed"):
        decide(plan, finished(plan, before), TODAY, after)


def test_a_secret_intent_is_read_from_its_plaintext():
    history = finished(parse(dev(), "dev"))
    secret = SIGNATURE | {"plaintext": json.dumps(history.intent_text)}
    assert read_history([intent_resource(secret)]).intent == history.intent


@pytest.mark.parametrize(
    ("resource", "message"),
    [
        (intent_resource(SIGNATURE | {"ciphertext": "v1:abc"}), "still encrypted"),
        (intent_resource('{"format": 2}'), "a newer Kubewright may have written it"),
        (
            {
                "urn": "urn::dev-work-1",
                "type": "any",
                "inputs": {"mark": "kubewright:0123456789ab:dev-work-1:ff"},
                "outputs": {"running": True},
            },
            "machines but no recorded Plan",
        ),
    ],
)
def test_state_that_cannot_be_read_is_never_taken_for_an_empty_stack(resource, message):
    with pytest.raises(KubewrightError, match=message):
        read_history([resource])
