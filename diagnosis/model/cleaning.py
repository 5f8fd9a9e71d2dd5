"""Takes secrets out of the cluster's words, and keeps the names and the reason.

The slim model calls this as it decodes, so nothing later sees what was taken out. Anyone can write
such text, so each pattern must take linear time: it consumes what it scans, or soon fails.
It goes by form, so a secret that is printed as an ordinary word is not found.
"""

import re
from typing import NamedTuple

WITHHELD = "(withheld)"

# Go escapes a quotation again each time that it wraps an error. The kubelet may cut off its end.
_END = r'(?:(?<!\\)(?P=escape)"|\Z)'
_QUOTED = rf'(?P<escape>\\*+)".*?{_END}'
_VALUE = rf"""(?:{_QUOTED}|'[^']*+'?|[^\s"]*[^\s"\\])"""
_SECRET_NAME = (
    r"(?i:pass(?:word|wd|phrase)|secret|token|signature|credential|authorization"
    r"|(?:api|access|account|secret|private)[_-]?key|(?<![a-z])(?:pass|pwd?|sig))"
)
_ENV_NAME = r"[A-Z][A-Z0-9]*+_[A-Z0-9_]*+"


class _Rule(NamedTuple):
    # Every match has this in it. Looking for it is many times faster than trying the pattern.
    sign: str
    pattern: re.Pattern[str]

    @classmethod
    def of(cls, sign: str, kept: str, secret: str) -> "_Rule":
        return cls(sign, re.compile(f"(?P<kept>{kept}){secret}", re.DOTALL))

    def applied(self, text: str) -> str:
        return self.pattern.sub(rf"\g<kept>{WITHHELD}", text) if self.sign in text else text


def _pair(sign: str, before: str, name: str) -> _Rule:
    """For "NAME=value". The name helps to find the fault, and the value may have spaces."""
    return _Rule.of(sign, rf'{before}(?<!\\)(?P<escape>\\*+)"{name}=', rf".*?(?={_END})")


_ABOUT_ENV = r"environment[\w '(\\)]{0,60}:? "
_NAME = r"[A-Za-z_][\w.-]{0,252}+"
# An unquoted value may go on with flags, as JAVA_OPTS does.
_SETTING = _Rule.of("=", rf"(?:{_SECRET_NAME}|(?<!\w){_ENV_NAME})=", rf"{_VALUE}(?: -\S++)*+")
_RULES = (
    # runc quotes the command, and repeats one that has a path.
    _Rule.of("exec: ", "exec: ", rf"{_QUOTED}(?:: stat .*?(?=: no such|: permission denied|\Z))?"),
    # Until 2023 it quoted a bad env entry. Since then it quotes the name, with no colon before it.
    _pair("environment", _ABOUT_ENV, _NAME),
    _Rule.of("environment", rf"{_ABOUT_ENV}(?<=: )", rf'(?!\\*+"{_NAME}=){_QUOTED}'),
    # Older runc and crun escape nothing, so only the last mark is surely the end.
    _Rule.of("environment '", "invalid environment ", "'(?:.*'|.*)"),
    _Rule.of("`", "(?:putenv|executable file|container process[^`]{0,40}) ", "`(?:.*`|.*)"),
    # Windows adds the whole command and environment.
    _Rule.of("extra info: ", "extra info: ", r"\{.*"),
    # Validation quotes the field's value, which may be a whole template.
    _Rule.of(" value: ", r"\.(?:env|args|command|httpHeaders)\[\d+\][\w.]*+: \w+ value: ", _QUOTED),
    _Rule.of("Invalid value: ", "Invalid value: ", r"[\w.&\[\]]*+\{(?:.*\}|.*)"),
    # A webhook or a driver may print its input, as JSON or as Go does.
    _Rule.of('":', rf'(?:"value|{_SECRET_NAME})\\*+": ?', _QUOTED),
    _Rule.of("':", rf"(?:'value|{_SECRET_NAME})': ?", "'[^']*+'?"),
    _Rule.of("value", rf"(?:\benv\b|{_ENV_NAME})[^\"]{{0,100}}? value:? ", _QUOTED),
    _Rule.of(" value:", r"\[name:[\w.-]{1,253}+ value:", r"[^\]]++"),
    _Rule.of("ssword: ", r"(?<!or )(?<!/)\b[Pp]assword: ", _VALUE),
    _Rule.of("key=", r"\bkey=", r"[\w+/=]{32,}+"),
    # A store may sign an address in its path. No name has upper case, or is this long.
    _Rule.of("://", "/", r"(?=[\w=-]{0,200}[A-Z])[\w=-]{64,}+"),
    _Rule.of("Value:", r"\bValue:", r"(?=[^\s,]).*?(?=,? ?ValueFrom:|,\}|\Z)"),
    # A webhook outside the cluster may have a token in its path.
    _Rule.of("webhook: ", r'webhook: Post \\*+"https://(?![^/"]*\.svc\b)[^/"]*+/', r'[^"\\]++'),
    # S3 answers a bad signature with all that was signed.
    _Rule.of("<", r"<(?:AWSAccess|StringToSign|Signature|CanonicalRequest|Token-)\w*+>", "[^<]++"),
    _Rule.of("Bearer ", "Bearer ", r"(?!realm|error)[\w.~+/=-]{12,}"),
    _Rule.of("Basic ", r"uthorization\W{1,6}Basic ", r"[\w+/=]++"),
    _Rule.of("--", rf"--[a-z-]{{0,20}}{_SECRET_NAME} ", _VALUE),
    _pair('"', "", _ENV_NAME),
)
# A JWT, as it is and in base64 again, and the tokens of GitHub, GitLab, Slack and Stripe.
_TOKEN = re.compile(
    r"(?<![\w-])(?:eyJ|ZXlK|gh[oprsu]_|github_pat_|glpat-|xox[abp]-|[rs]k_live_)[\w.=-]{20,}"
)
# Text with none of these has nothing that any rule finds.
_ANY_SIGN = re.compile(
    r"""["'`=@?<{_]|[Vv]alue:|ssword: |://|xox|Bearer |Basic |--|eyJ|ZXlK|glpat-"""
)

_QUOTED_IMAGE = re.compile(
    rf'(?P<kept>image (?:name |reference |tag )?(?P<escape>\\*+)")(?P<image>.*?)(?={_END})'
)
_ADDRESS = re.compile(r'(?<![^\s"])(?=[^\s"@?]*+[@?])[^\s"]++')
_SCHEME = re.compile(r"[^@:]*+://|['`<\[]*")
_DIGEST = r"sha\d+(?![\w.])|[0-9a-f]{7,}+(?![\w.-])"
# Up to the last @ that has a host after it, and not a digest or the rest of a query.
_LOGIN = re.compile(rf"(.*)@(?!{_DIGEST}|[^@/?&=]*+[&=])(?=[\w\[]|[^@/]*/)", re.DOTALL)
_NAME_AND_PASSWORD = re.compile(r"(?!arn:|system:|serviceAccount:)[^/:]*+:(?!\d+/)")
_HOST_AND_PATH = re.compile(r"[\w.-]++(?::\d+)?/")
# The API server and containerd add these, and they tell which request failed.
_HARMLESS = re.compile(r"(?:(?:timeout|ns|scope|service)=[\w%.:/-]*+&?)*+\W*+")


def cleaned(text: str) -> str:
    """Clean a message, or any other free text."""
    if not _ANY_SIGN.search(text):
        return text
    for rule in _RULES:
        text = rule.applied(text)
    if "@" in text:
        text = _QUOTED_IMAGE.sub(lambda m: m["kept"] + _without_login(m["image"]), text)
    if "@" in text or "?" in text:
        text = _ADDRESS.sub(lambda word: _without_query(_address(word[0])), text)
    return _TOKEN.sub(WITHHELD, _SETTING.applied(text))


def cleaned_image(image: str) -> str:
    """A valid name never changes. An invalid one comes out as in a message that quotes it."""
    name, _, digest = image.partition("@sha256:")
    if "@" in name or "?" in name or "@" in digest:
        return _without_query(_without_login(image))
    return image


def cleaned_link(link: str) -> str:
    """For an address that is meant to be opened, and so keeps an ordinary query."""
    return _TOKEN.sub(WITHHELD, _SETTING.applied(_address(link)))


def bare_address(url: str) -> str:
    """For an address that is compared with others, so that no mark of a login may stay."""
    return _address(url).replace(f"{WITHHELD}@", "").partition("?")[0]


def _address(word: str) -> str:
    """A password may have a ? in it, and a query an @. The path is between the two."""
    path = word.find("/", word.find("://") + len("://"))
    query = word.find("?", path) if path >= 0 else -1
    return _without_login(word) if query < 0 else _without_login(word[:query]) + word[query:]


def _without_login(address: str) -> str:
    scheme = _SCHEME.match(address)
    start = scheme.end() if scheme else 0
    if not (found := _LOGIN.match(address, start)):
        return address
    login, rest = found[1], address[found.end() :]
    _, slash, last = login.rpartition("/")
    has_path = _HOST_AND_PATH.match(rest)
    # An e-mail address has neither a password nor a path, and a path may have an @ of its own.
    is_login = (has_path and ":" in last) if slash else (has_path or "://" in address[:start])
    if is_login or _NAME_AND_PASSWORD.match(login):
        return f"{address[:start]}{WITHHELD}@{rest}"
    return address


def _without_query(word: str) -> str:
    """Each store has its own names for a signature, so all but a few known queries go."""
    address, _, query = word.partition("?")
    if _HARMLESS.fullmatch(query) or not ("=" in query or "://" in address):
        return word
    punctuation = query[len(query.rstrip("\\:;,.'`>")) :]
    return f"{address}?{WITHHELD}{punctuation}"
