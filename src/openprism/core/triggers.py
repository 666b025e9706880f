"""`auto`: choosing a skill by what a request says, on whole words."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property

from openprism.core.messages import Material, Message
from openprism.core.presets import Preset, Trigger

# A category needs two of its first list or one of its second. "_" is a space.
_CATEGORIES = {
    "code": (
        "``` func_ def_ class_ import_ #include impl_ fn_ interface_ struct_ package_ print( console.log function_ "
        "var_ let_ const_",
        "implement write_ create_ source_code python golang rust java typescript c++ c# thread-safe concurrent "
        "写一个 实现 代码 线程安全",
    ),
    "sql": ("select_ from_ where_ join_ create_table insert_into alter_table group_by order_by", ""),
    "translation": ("", "translate convert_this_to traduire 翻译"),
    "greeting": ("", "hello hi hey good_morning good_afternoon 你好 早上好 下午好 晚上好"),
    "analysis": ("", "pros_and_cons trade-off trade-offs compare difference_between vs 分析 比较 对比 优缺点"),
    "research": (
        "",
        "research investigate why_does how_does explain_in_detail comprehensive thorough 深度 调研 原理 机制",
    ),
    "review": ("", "review audit 审查 评审"),
}
CATEGORIES = (*_CATEGORIES, "general")
_THOUGHTFUL_CATEGORIES = frozenset({"code", "sql", "analysis", "research"})
_THOUGHTFUL_WORDS = (
    "how why explain reason deep architecture design evaluate review debug optimize function class algorithm "
    "parallel thread async performance refactor security vulnerability 为什么 推理 复杂"
)
_DESCRIBED = {
    "code": "code coding 代码",
    "research": "research 研究 深度",
    "analysis": "analysis 分析 决策",
    "general": "budget 平价 简单",
}
# Chinese and its neighbours have no spaces, so their letters end a word too.
_IN_A_WORD = r"[^\W\u2e80-\U0010ffff]|[\u0300-\u036f]"
_READ_AT_EACH_END = 5000
"""Characters. A request comes before or after what was pasted, and reading megabytes would stall a server."""
_QUICK = Preset(
    "quick",
    "One model, for short and easy questions",
    size=1,
    mode="direct",
    triggers=(Trigger(max_tokens=49, requires_think=False),),
    origin="built-in",
)


@cache
def _pattern(phrases: str) -> re.Pattern[str]:
    def bounded(phrase: str) -> str:
        pattern = re.escape(phrase).replace("_", r"\s+")
        if phrase[0].islower():
            pattern = f"(?<!{_IN_A_WORD}){pattern}"
        if phrase[-1].islower():
            pattern = f"{pattern}(?!{_IN_A_WORD})"
        return pattern

    return re.compile("|".join(map(bounded, phrases.split())) or "(?!)")


def _found(phrases: str, text: str, needed: int = 1) -> bool:
    seen = set()
    for match in _pattern(phrases).finditer(text):
        seen.add("".join(match[0].split()))
        if len(seen) >= needed:
            return True
    return False


def _ends(text: str) -> str:
    if len(text) <= 2 * _READ_AT_EACH_END:
        return text
    # The letters keep a word that was cut in two from passing for a shorter one.
    return f"{text[:_READ_AT_EACH_END]}xx xx{text[-_READ_AT_EACH_END:]}"


def _tokens(text: str) -> int:
    """OpenFusion's count, which its users' triggers were written for."""
    plain = len(text.encode("ascii", "ignore"))
    return plain // 4 + 2 * (len(text) - plain) + 4


class _Traits:
    def __init__(self, messages: Sequence[Message], has_tools: bool, material: Sequence[Material]) -> None:
        self._text = _ends(next((message.text for message in reversed(messages) if message.role == "user"), "")).lower()
        self._has_tools = has_tools
        self._tokens = sum(_tokens(message.text) for message in messages) + sum(_tokens(item.text) for item in material)

    @cached_property
    def categories(self) -> set[str]:
        text = self._text
        found = {name for name, (two, one) in _CATEGORIES.items() if _found(one, text) or _found(two, text, 2)}
        # Skills written before `review` was assigned expect such a request to count as general too.
        if found <= {"review"}:
            found.add("general")
        return found

    @cached_property
    def thoughtful(self) -> bool:
        return (
            self._tokens > 1000
            or bool(self.categories & _THOUGHTFUL_CATEGORIES)
            or _found(_THOUGHTFUL_WORDS, self._text)
        )

    def meet(self, trigger: Trigger) -> bool:
        return (
            trigger.min_tokens <= self._tokens
            and (trigger.max_tokens is None or self._tokens <= trigger.max_tokens)
            and trigger.has_tools in (None, self._has_tools)
            and (trigger.requires_think is None or trigger.requires_think == self.thoughtful)
            and (not trigger.categories or any(names(name, self.categories) for name in trigger.categories))
        )


def names(wanted: str, categories: Iterable[str]) -> bool:
    """Whether a trigger's category, which may end in `*`, names any of these."""
    if wanted.endswith("*"):
        return any(name.startswith(wanted[:-1]) for name in categories)
    return wanted in categories


def _as_skill(preset: Preset) -> Preset:
    """A plain preset takes its triggers from the words of its description."""
    if preset.origin == "skill":
        return preset
    described = tuple(name for name, phrases in _DESCRIBED.items() if _found(phrases, preset.description.lower()))
    trigger = Trigger(described, min_tokens=50 if described else 100)
    if len(preset.panel) == 1:
        preset = replace(preset, mode="direct")
    return replace(preset, triggers=(trigger,))


def choose_skill(
    presets: Iterable[Preset], messages: Sequence[Message], has_tools: bool, material: Sequence[Material] = ()
) -> Preset | None:
    """The match of highest priority; then `budget`; then one model for an easy question. None leaves it open."""
    traits = _Traits(messages, has_tools, material)
    own = {preset.name: preset for preset in presets if preset.origin != "built-in"}
    matching = [skill for skill in map(_as_skill, own.values()) if any(map(traits.meet, skill.triggers))]
    # With no judge there would be nobody to hold the caller's tools.
    matching = [skill for skill in matching if skill.judged or skill.mode == "direct" or not has_tools]
    if matching:
        return max(matching, key=lambda skill: (skill.priority, skill.origin == "skill"))
    if "budget" in own:
        return own["budget"]
    return _QUICK if traits.meet(_QUICK.triggers[0]) else None
