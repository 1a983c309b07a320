"""OpenID Connect's code flow, with PKCE. The browser keeps the verifier, so the server keeps nothing."""

from __future__ import annotations

import base64
import hashlib
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote_plus, urlencode, urlsplit

from sandlot.model.errors import Forbidden, Unauthorized, Unavailable
from sandlot.model.network import is_loopback, split_authority

_ALGORITHMS = [
    *(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    "EdDSA",
]
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
_DISCOVERY_SECONDS, _PATIENCE_SECONDS, _CLOCK_SLACK_SECONDS = 300, 15, 60


@dataclass(frozen=True)
class Authorization:
    """The browser keeps `state` and `verifier`, and goes to `url`."""

    url: str
    state: str
    verifier: str = field(repr=False)


@dataclass(frozen=True)
class Member:
    name: str
    project: str
    scopes: list[str] | None


def _is_local(url: str) -> bool:
    found = split_authority(urlsplit(url).netloc)
    return bool(found and is_loopback(found[0]))


def is_protected(url: str) -> bool:
    return url.startswith("https://") or (url.startswith("http://") and _is_local(url))


def split_grant(grant: str) -> tuple[str, list[str] | None]:
    """`PROJECT`, or `PROJECT:SCOPE,SCOPE`."""
    project, colon, scopes = grant.partition(":")
    return project, scopes.replace(",", " ").split() if colon else None


def _hashed(text: str) -> str:
    digest = hashlib.sha256(text.encode()).digest()
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")


def _nonce(verifier: str) -> str:
    return _hashed(f"nonce {verifier}")


async def _ask(method: str, url: str, **options: Any) -> dict[str, Any]:
    import httpx2  # few servers have a provider

    try:
        async with httpx2.AsyncClient(
            timeout=_PATIENCE_SECONDS, trust_env=not _is_local(url)
        ) as client:
            reply = await client.request(method, url, **options)
        body = reply.json()
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        raise Unavailable(f"the identity provider gave no JSON at {url}: {error!r}") from None
    if isinstance(body, dict) and reply.is_success:
        return body
    if isinstance(body, dict) and method == "POST" and reply.is_client_error:
        raise Unauthorized(f"the identity provider refused the sign-in: {body.get('error')}")
    raise Unavailable(f"the identity provider answered {reply.status_code} at {url}")


class Provider:
    def __init__(
        self, issuer: str, client_id: str, client_secret: str | None, members: Mapping[str, str]
    ) -> None:
        self._issuer, self._client_id, self._secret = issuer, client_id, client_secret
        self._members = {who if ":" in who else who.lower(): to for who, to in members.items()}
        self._described: dict[str, Any] = {}
        self._described_at = 0.0

    async def _describe(self) -> dict[str, Any]:
        if not self._described or time.monotonic() - self._described_at > _DISCOVERY_SECONDS:
            url = self._issuer.removesuffix("/") + "/.well-known/openid-configuration"
            found = await _ask("GET", url)
            if found.get("issuer") != self._issuer:
                raise Unavailable(
                    f"the identity provider calls itself {found.get('issuer')!r}",
                    "oidc_issuer must be exactly that",
                )
            for name in _ENDPOINTS:
                if not is_protected(str(found.get(name))):
                    raise Unavailable(f"the identity provider's {name} is not an https:// URL")
            self._described, self._described_at = found, time.monotonic()
        return self._described

    async def begin(self, return_to: str) -> Authorization:
        provider = await self._describe()
        state, verifier = secrets.token_urlsafe(24), secrets.token_urlsafe(48)
        scopes = ["openid", "email"]
        if "groups" in (provider.get("scopes_supported") or ()):  # others refuse what they lack
            scopes.append("groups")
        query = {
            "response_type": "code",
            "client_id": self._client_id,
            "redirect_uri": return_to,
            "scope": " ".join(scopes),
            "state": state,
            "nonce": _nonce(verifier),
            "code_challenge": _hashed(verifier),
            "code_challenge_method": "S256",
        }
        endpoint = provider["authorization_endpoint"]
        joint = "&" if "?" in endpoint else "?"
        return Authorization(endpoint + joint + urlencode(query), state, verifier)

    async def finish(self, code: str, verifier: str, return_to: str) -> Member:
        provider = await self._describe()
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "redirect_uri": return_to,
            "code_verifier": verifier,
        }
        basic = None
        methods = provider.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
        if self._secret and "client_secret_basic" in methods:
            basic = quote_plus(self._client_id), quote_plus(self._secret)
        else:
            form["client_id"] = self._client_id
            form |= {"client_secret": self._secret} if self._secret else {}
        tokens = await _ask("POST", provider["token_endpoint"], data=form, auth=basic)
        claims = self._verified(
            str(tokens.get("id_token")), await _ask("GET", provider["jwks_uri"])
        )
        if claims["nonce"] != _nonce(verifier):
            raise Unauthorized("the ID token is of another sign-in")
        if claims.get("azp", self._client_id) != self._client_id:
            raise Unauthorized("the ID token is for another client")
        return self._member(claims)

    def _verified(self, id_token: str, key_set: dict[str, Any]) -> dict[str, Any]:
        import jwt

        try:
            header = jwt.get_unverified_header(id_token)
            if header.get("alg") not in _ALGORITHMS:
                raise jwt.InvalidAlgorithmError("it is not signed with a public key")
            keys = jwt.PyJWKSet.from_dict(key_set)
            key = keys[header["kid"]] if "kid" in header else keys.keys[0]
            return jwt.decode(
                id_token,
                key.key,
                _ALGORITHMS,
                audience=self._client_id,
                issuer=self._issuer,
                leeway=_CLOCK_SLACK_SECONDS,
                options={"require": ["exp", "iat", "sub", "nonce"]},
            )
        except (jwt.PyJWTError, KeyError, TypeError) as error:
            raise Unauthorized(f"the ID token is not valid: {error}") from None

    def _member(self, claims: Mapping[str, Any]) -> Member:
        """The most specific entry counts."""
        name = subject = f"sub:{claims['sub']}"
        own, domain = [subject], []
        # Some providers let people type in any address.
        if claims.get("email_verified") in (True, "true") and "@" in str(claims.get("email")):
            name = str(claims["email"])
            if name.isascii() and ":" not in name:  # lower() maps other letters onto ASCII's
                own.append(name.lower())
                domain.append("@" + name.lower().rpartition("@")[2])
        groups = claims.get("groups")
        theirs = [f"group:{group}" for group in groups] if isinstance(groups, list) else []
        for who in *own, *(who for who in self._members if who in theirs), *domain:
            if who in self._members:
                return Member(name, *split_grant(self._members[who]))
        raise Forbidden(f"{name} is not a member here", "the setting oidc_members lists who is")
