"""Reading a query: what it is about, and whether it asks for speech or for pictures.

This is a small grammar of English requests. Its rules take layers off both ends of a query until
none applies, so any mix of them leaves the same topic. It also knows "when does it appear" in
Japanese and Korean, where the picture model would otherwise lose the topic.
"""

import re
import unicodedata
from dataclasses import dataclass

_AUXILIARY = r"(?:do|does|did|is|are|was|were|can|could|will|would|has|have)"
_DETERMINER = r"(?:(?:all (?:of )?)?(?:the|my|our|these|those)|an?|any|all|every|some|this|that)"
_MEDIUM = r"(?:video|clip|footage|film|movie|recording|frame|shot|picture|photo|image|scene)s?"
_PART = rf"(?:{_MEDIUM}|(?:moment|part|point|bit|section|segment|time|timestamp|second)s?)"
_DOCUMENT = r"(?:slide|page|deck|presentation|diagram|chart|screen|screenshot)s?"
_WITHIN = (
    r"(?:(?:in|on|of|from|during|into) (?:the|this|that|these|my|our|any) "
    rf"(?:{_MEDIUM}|screen|library|meeting|talk|deck|presentation)"
    r"|on[ -]?(?:screen|camera|film|video)|(?:in|into) (?:view|shot|frame|sight))"
)
_SPEAKER = (
    r"(?:(?:the|a) (?:speaker|narrator|reader|presenter|man|woman|person|voice)|people"
    r"|(?:some|any)(?:one|body)|who|s?he|they|we|i|you|(?-i:[A-Z][\w.]*(?: [A-Z][\w.]*){0,2}))"
)
_SAYS = (
    r"(?:say(?:s|ing)?|said|(?:mention|discuss|explain)(?:s|es|ed|ing)?|(?:brings?|brought) up"
    r"|(?:talk(?:s|ed|ing)?|speak(?:s|ing)?|spoke) (?:about|of))"
)
_SHOWS = r"(?:show(?:s|ing)?|(?:contain|depict|display)(?:s|ing)?|featur(?:es?|ing)|has|have)"
_IS_SHOWN = (
    r"(?:(?:re)?appear(?:s|ed|ing)?|(?:show|turn|pop)(?:s|ed)? up|shown|visible|seen|displayed"
    rf"|pictured|featured|(?:comes?|came) {_WITHIN}|enters? the (?:frame|shot|scene|picture))"
)
_HELPERS = rf"(?:(?:{_AUXILIARY}|be|gets?|first|last|ever|finally) )*"
_AFTERTHOUGHT = r"(?:first|last|again|anywhere|at all|at any point|for the (?:first|last) time)"


def _rule(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE)


_ASKS = _rule(
    rf"^(?:when|where|what|why|who|how)(?: exactly)?(?: {_WITHIN})?(?: {_AUXILIARY}|'s) "
    r"(?:there )?",
    rf"^(?:(?:at|in|during) )?(?:what|which) (?:{_PART}|colou?r)(?: {_WITHIN})? "
    rf"(?:{_AUXILIARY}|{_SHOWS}) (?:there )?",
    rf"^(?:{_AUXILIARY} there (?:any )?|how many |please |(?:can|could|would) (?:you|u) )",
    r"^(?:i(?: want| need| would like|'d like) to (?:see|find|know)|i(?:'m| am) looking for"
    r"|(?:search|look) for|find(?: me)?|locate|(?:show|give|get|tell) me"
    r"|(?:(?:take|point) me|jump|skip) to"
    rf"|(?:show|play|list|go to)(?= {_DETERMINER} ))(?: when| where| if| whether)? ",
    rf"^(?:{_DETERMINER} )?(?:first |last )?(?:{_MEDIUM} of|{_PART}(?: {_WITHIN})? "
    rf"(?:when|where|with|in which|(?:that |which )?{_SHOWS})) ",
    rf",? (?:doing|{_AUXILIARY} there|please|in it)$",
    rf" (?:anywhere )?(?!of ){_WITHIN}$",
)
_YES_OR_NO = _rule(rf"^{_AUXILIARY} (?!there |you (?!see |spot ))")
_SAID = _rule(
    rf"^{_SPEAKER} {_HELPERS}{_SAYS}(?: about| that)? ",
    r"^(?:(?:[\w.]+ ){0,3}(?:say|said) about|mentions? of|(?:a )?(?:speech|talk(?:ing)?) about) ",
    rf" {_HELPERS}(?:mentioned|discussed|talked about|brought up)(?: {_AFTERTHOUGHT})?$",
)
_SHOWN = _rule(
    rf"^(?:we|i|you|one) {_HELPERS}(?:see|spot) ",
    rf" {_HELPERS}{_IS_SHOWN}(?: {_AFTERTHOUGHT})?(?: {_WITHIN})?(?: {_AFTERTHOUGHT})?$",
    rf" {_HELPERS}on[ -]?screen$",
    "[はが](?:いつ|どこ[でに]?)?(?:画面|動画|映像)?に?"
    "(?:映|写っ|出て|現れ|登場)[ぁ-ん]*(?:場面|シーン)?$",
    r"[은는이가]? (?:언제 |어디에? )?(?:(?:화면|영상)에서? )?(?:언제 )?"
    r"(?:나오|나와|나옵|나타|보이|등장)\w*(?: 장면)?$",
)
_A_DOCUMENT = (
    rf"(?:{_DETERMINER} |which |what )?(?:{_DOCUMENT} )?(?P<document>{_DOCUMENT})"
    rf"(?: (?:{_WITHIN}|(?:in|of|from) the {_DOCUMENT}))?"
)
_THE_SLIDE = r"(?:the |which |what )?(?P<document>slide|page)s?"
_TREATS = (
    r"(?:about|regarding|concerning|(?:en)?titled|called|named|headed|related to|devoted to"
    r"|(?:cover|list|present|outlin|describ|introduc|compar|summari[sz])(?:e?s|e|ing)?"
    rf"|deal(?:s|ing) with|{_SAYS})"
)
_ON_A_DOCUMENT = (
    _rule(
        rf"{_A_DOCUMENT} (?:(?:(?:that|which) |(?:where|in which|on which) {_SPEAKER} )?(?:is )?"
        rf"{_TREATS}|on(?! an? | the )) (?P<topic>.+)"
    ),
    # "A slide with bullet points" describes a slide, and "the water slide" is no document.
    _rule(
        rf"{_THE_SLIDE} (?:(?:that |which )?{_SHOWS}|with|for) (?!an? )(?P<topic>.+?)(?: on it)?"
    ),
    _rule(rf"{_THE_SLIDE} (?:is|are|was|were) (?P<topic>.+) (?:on|in)"),
    _rule(r"the (?P<topic>(?-i:[A-Z]).*) (?P<document>slide|page)s?"),
)
_A_MEDIUM = _rule(
    r"\bscreen(?:shot)?s?\b",
    rf"^(?:{_DETERMINER} )?(?:presentation |powerpoint |title )?(?:slide|presentation)s?"
    r"(?:$| (?:slides?|with|showing|\w+ an?)\b)",
)


@dataclass(frozen=True)
class Wording:
    """A query without the question around it.

    "When did the speaker mention the budget?" has the topic "the budget" and asks for speech.
    """

    topic: str
    asks_for_speech: bool
    asks_for_pictures: bool
    document: str = ""
    """What the topic is written on: "slide", for "the slide that covers taxes"."""

    @property
    def asks_for_medium(self) -> bool:
        """Whether a screen or a slide is itself the topic."""
        return not self.document and bool(_A_MEDIUM.search(self.topic))


def read_query(text: str) -> Wording:
    """Find the topic of a query. A request that is not recognised is kept whole."""
    whole = " ".join(unicodedata.normalize("NFKC", text).replace("\u2019", "'").split())
    topic, before, said, shown = whole.rstrip("?!. "), "", False, False
    if whole.endswith("?"):
        topic = _YES_OR_NO.sub("", topic)
    while topic != before and not _quotation(topic):
        before = topic
        topic, saying = _SAID.subn("", topic)
        topic, showing = _SHOWN.subn("", topic)
        said, shown = said or bool(saying), shown or bool(showing)
        topic = _ASKS.sub("", topic) if topic == before else topic
    document = ""
    if written := next(filter(None, (rule.fullmatch(topic) for rule in _ON_A_DOCUMENT)), None):
        topic, document = written["topic"], written["document"].lower()
    if quoted := _quotation(topic):
        return Wording(quoted, not (shown or document), shown, document)
    return Wording(topic or whole, said, shown, document)


def _quotation(text: str) -> str | None:
    quoted = re.fullmatch('["\u201c\u201e\u00ab\u300c](.+)["\u201d\u201c\u00bb\u300d]', text)
    return quoted[1].strip() if quoted else None
