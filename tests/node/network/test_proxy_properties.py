import contextlib
import gzip
import ipaddress
import itertools
import ssl

import dns.message
import dns.name
import pytest
from fuzz.proxy_oracles import ALLOWED, GRANT, check_http, check_query, check_sniffing, run
from hypothesis import given, settings
from hypothesis import strategies as st

from sandlot import InvalidRequest, Network
from sandlot.model.network.addresses import FAKE_NETWORK
from sandlot.model.network.policy import Mirrors, Rule
from sandlot.node.network.proxy.fake_addresses import FakeAddresses
from sandlot.node.network.proxy.policy import MachinePolicy, Policy, Refusal
from sandlot.node.network.proxy.secret_injection import inject
from sandlot.node.network.proxy.secret_masking import Mask, masked_gzip
from sandlot.node.network.proxy.sniffing import Malformed, Protocol, Sniffed

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
names = st.from_regex(r"([a-z0-9_][a-z0-9-]{0,12}\.){0,3}[a-z]{2,8}", fullmatch=True)
cuts = st.lists(st.integers(0, 600), max_size=8)
SECRET = GRANT.spec.value.encode()


def split(data, places):
    return [data[start:end] for start, end in itertools.pairwise([0, *sorted(places), None])]


def mutated(data, changes):
    changed = bytearray(data)
    for at, byte in changes:
        changed[at % len(changed)] = byte
    return bytes(changed)


mutations = st.lists(st.tuples(st.integers(0, 600), st.integers(0, 255)), max_size=4)


def hello_for(name):
    context, out = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.MemoryBIO()
    context.check_hostname = False
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), out, server_hostname=name).do_handshake()
    return out.read()


@seeded
@given(st.none() | names, cuts, st.integers(0, 700))
def test_the_name_in_a_real_hello_is_found_however_it_is_split(name, places, cut):
    pieces = filter(None, split(hello_for(name and name.upper())[5:], places))
    records = b"".join(b"\x16\x03\x01" + len(piece).to_bytes(2) + piece for piece in pieces)
    assert check_sniffing(records, cut) == Sniffed(Protocol.TLS, name)
    assert check_sniffing(records[:-1], cut) is None


@seeded
@given(mutations, st.integers(0, 700))
def test_a_damaged_hello_never_passes_for_another_protocol(changes, cut):
    verdict = check_sniffing(b"\x16\x03" + mutated(hello_for(ALLOWED)[2:], changes), cut)
    assert verdict in (None, Malformed) or verdict.protocol == Protocol.TLS


@seeded
@given(names, st.sampled_from(["A", "AAAA", "TXT", "SRV", "ANY", "HTTPS"]), mutations)
def test_no_query_leaves_a_closed_sandbox(name, kind, changes):
    packet = dns.message.make_query(name, kind).to_wire()
    addresses = [
        ipaddress.ip_address(str(record))
        for rrset in check_query(packet).answer
        for record in rrset
    ]
    assert [address in FAKE_NETWORK for address in addresses] == [True] * (kind == "A")
    check_query(mutated(packet, changes))


def test_a_client_that_leaves_in_the_middle_of_its_hello_is_on_record():
    assert check_http([hello_for(ALLOWED)[:50]]) == []


def test_a_dot_inside_a_label_does_not_pass_for_a_name():
    reply = check_query(dns.message.make_query(dns.name.Name([b"one.test", b""]), "A").to_wire())
    assert not reply.answer


@seeded
@given(st.lists(names, max_size=50))
def test_each_name_has_an_address_of_its_own(some):
    table = FakeAddresses()
    colliding = ["plumless", "buckeroo"]  # the same CRC-32
    addresses = [table.address_of(name) for name in colliding + some]
    assert [table.name_of(address) for address in addresses] == colliding + some


requests = st.builds(
    lambda target, host, framing: b"POST %s HTTP/1.1\r\nHost: %s\r\n%s" % (target, host, framing),
    st.sampled_from(
        [b"/", b"*", b"http://one.test/", b"http://two.test/", b"http://one.test@two.test/"]
    ),
    st.sampled_from(
        [
            b"one.test",
            b"ONE.test.:80",
            b"two.test",
            b"one.test\r\nHost: two.test",
            b"one.test, two.test",
        ]
    ),
    st.sampled_from(
        [
            b"\r\n",
            b"Content-Length: 1\r\n\r\nx",
            b"Transfer-Encoding: chunked\r\nContent-Length: 3\r\n\r\n1\r\nx\r\n0\r\n\r\n",
        ]
    ),
)


@seeded
@given(st.lists(requests, min_size=1, max_size=3), cuts, mutations)
def test_requests_pass_up_to_the_first_that_names_another_host(sent, places, changes):
    passed = check_http(split(b"".join(sent), places))
    assert len(passed) == len(
        list(itertools.takewhile(lambda request: b"two" not in request, sent))
    )
    check_http(split(mutated(b"".join(sent), changes), places))


@seeded
@given(cuts, mutations)
def test_no_reply_breaks_the_proxy(places, changes):
    reply = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n"
    request = b"GET / HTTP/1.1\r\nHost: one.test\r\n\r\n"
    assert len(check_http([request], split(mutated(reply, changes), places))) == 1


texts = st.lists(st.sampled_from([SECRET, SECRET[:5], b"\n", b" "]) | st.binary(max_size=9)).map(
    b"".join
)


@seeded
@given(texts, cuts)
def test_masking_does_not_depend_on_the_pieces(text, places):
    expected, mask = text.replace(SECRET, b"*" * len(SECRET)), Mask([SECRET])
    assert b"".join([*map(mask.feed, split(text, places)), mask.flush()]) == expected

    async def repacked():
        async def body():
            for piece in split(gzip.compress(text[:7]) + gzip.compress(text[7:]), places):
                yield piece

        return b"".join([piece async for piece in masked_gzip(body(), Mask([SECRET]))])

    assert SECRET not in gzip.decompress(run(repacked()))
    hurried = Mask([SECRET])
    shown = b"".join(hurried.feed(piece) + hurried.flush() for piece in split(text, places))
    assert len(shown) == len(text) and SECRET not in shown


@pytest.mark.parametrize("length", range(1, len(SECRET)))
def test_what_is_held_back_does_not_tell_a_right_guess_from_a_wrong_one(length):
    right, wrong = (
        Mask([SECRET]).feed(b"x" * 50 + guess[:length]) for guess in (SECRET, b"?" * 50)
    )
    assert right == wrong


@seeded
@given(st.lists(st.sampled_from([b"?", b"&", b";", b"=", b"key", b"other", b"the-placeholder"])))
def test_a_secret_goes_into_its_own_parameter_alone(parts):
    path, _, query = inject(b"/" + b"".join(parts), [], [GRANT]).target.partition(b"?")
    assert SECRET not in path
    assert all(
        pair.startswith(b"key=") for pair in query.replace(b";", b"&").split(b"&") if SECRET in pair
    )


@seeded
@given(st.text(max_size=30) | st.text("abc*.:/[]-0129", max_size=20))
def test_any_entry_is_a_rule_or_a_clear_error(text):
    try:
        assert Rule.parse(text).text == text
    except InvalidRequest as error:
        assert repr(text) in error.message


@pytest.mark.parametrize(
    "entry",
    [
        "",
        "a.*.test",
        "*test",
        "http://a.test",
        "https://a.test/path",
        "a.test:0",
        "a.test:9-1",
        "1.2.3",
        "a b",
    ],
)
def test_entries_that_are_no_hosts(entry):
    with pytest.raises(InvalidRequest):
        Network([entry])


@pytest.mark.parametrize(
    "address",
    [
        "::1",
        "::",
        "fe80::1",
        "fd00:ec2::254",
        "::ffff:10.0.0.1",
        "64:ff9b::a9fe:a9fe",
        "2002:7f00:1::",
        "100.100.100.200",
        "168.63.129.16",
        "255.255.255.255",
    ],
)
def test_addresses_that_are_not_public(address, monkeypatch):
    monkeypatch.setattr("sandlot.node.network.proxy.policy._is_this_machine", lambda _: False)
    policy = Policy("sandbox", Network(["*"]), MachinePolicy([], Mirrors(), list))
    with pytest.raises(Refusal, match="private"):
        policy.check_address("one.test", ipaddress.ip_address(address), 80)
    policy.check_address("one.test", ipaddress.ip_address("2a00::1"), 80)
