import pytest

from sandlot.model.agent import AgentSpec
from sandlot.model.jobs.job import JobSpec
from sandlot.model.sandboxes.sandbox import Resources, SandboxSpec
from sandlot.model.templates.build import BuildSpec
from sandlot.store.idempotency import IdempotentRequest

# The fingerprints that the first release computes for these requests.
RELEASED = {
    "24f977d349df56dd8111fab097d3915c3aecdcd0ee5dca46d9170a31bc6febd9": [
        SandboxSpec(ttl=60, env={"A": "b"})
    ],
    "7ee8ab2ea0f014cfdf5bc663fcd0a3be5be9e647103b36e51182de2574e60b3d": [
        [JobSpec("true")],
        4,
        None,
    ],
    "042f6c333aacd35b0dd6667dbd1f1e1d710983ecd24c3e0f827ab1a50b0b8ab5": [
        BuildSpec("app", "dockerfile")
    ],
    "0b1c599a8fbcb31030839d91fec18643784e240c006c6eff00018fc24d84be4f": [
        "agent",
        AgentSpec("task", sandbox=SandboxSpec()),
    ],
    "279849eeef6321defb1bd20a2595f2979e961d1cad9911789eedda6298f2367b": [
        SandboxSpec(resources=Resources(cpus=2))
    ],
}


def fingerprint(*request):
    return IdempotentRequest.of("project", "key", *request).fingerprint


@pytest.mark.parametrize("released", RELEASED, ids=["sandbox", "batch", "build", "agent", "sizes"])
def test_a_request_retried_across_an_upgrade_is_the_same_request(released):
    assert fingerprint(*RELEASED[released]) == released


@pytest.mark.parametrize("added", [{"runtime": "gvisor"}, {"name": "a"}, {"autosave": False}])
def test_a_newer_field_that_is_set_makes_it_another_request(added):
    assert fingerprint(SandboxSpec(**added)) != fingerprint(SandboxSpec())
