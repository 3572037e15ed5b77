"""The TeX that may be typeset.

MathJax obeys commands that make links, load files, set styles and define macros for the whole page.
So a formula is let through only if all its commands are listed here. Each of them draws something,
and means the same to MathJax 2, which exported pages load, and to JupyterLab's later MathJax.
"""

import re

_LETTERS = """
alpha beta gamma delta epsilon varepsilon zeta eta theta vartheta iota kappa lambda mu nu xi pi
varpi rho varrho sigma varsigma tau upsilon phi varphi chi psi omega Gamma Delta Theta Lambda Xi Pi
Sigma Upsilon Phi Psi Omega aleph hbar ell imath jmath wp Re Im
"""
_SYMBOLS = """
infty partial nabla forall exists nexists emptyset varnothing neg lnot top bot angle triangle prime
square blacksquare Box checkmark dagger ddagger dots ldots cdots vdots ddots therefore because
pm mp times div cdot ast star circ bullet oplus ominus otimes odot cap cup sqcup setminus backslash
wedge vee land lor diamond colon le leq ge geq leqslant geqslant lt gt ne neq ll gg approx sim simeq
cong equiv propto asymp doteq triangleq lesssim gtrsim prec succ preceq succeq in notin ni subset
supset subseteq supseteq subsetneq nsubseteq mid nmid parallel perp models vdash not
to gets mapsto implies impliedby iff leftarrow rightarrow leftrightarrow Leftarrow Rightarrow
Leftrightarrow longleftarrow longrightarrow longleftrightarrow Longleftarrow Longrightarrow
Longleftrightarrow longmapsto uparrow downarrow nearrow searrow hookrightarrow rightleftharpoons
langle rangle lfloor rfloor lceil rceil lbrace rbrace lbrack rbrack vert Vert lvert rvert lVert
rVert
"""
_OPERATORS = """
sum prod coprod int iint iiint oint bigcup bigcap bigoplus bigotimes bigvee bigwedge lim limsup
liminf sup inf max min arg det dim exp gcd hom ker lg ln log Pr deg sin cos tan cot sec csc arcsin
arccos arctan sinh cosh tanh coth mod bmod pmod operatorname mathop mathrel mathbin limits nolimits
"""
_LAYOUT = """
frac dfrac tfrac cfrac binom dbinom tbinom over choose sqrt overset underset stackrel substack boxed
hat widehat tilde widetilde bar vec dot ddot check breve acute grave overline underline
overbrace underbrace overrightarrow overleftarrow xrightarrow xleftarrow left middle right big Big
bigg Bigg bigl bigr Bigl Bigr biggl biggr Biggl Biggr quad qquad hline displaystyle textstyle
scriptstyle text textbf textit textrm textsf texttt mathrm mathbf mathit mathsf mathtt mathbb
mathcal mathscr mathfrak boldsymbol rm bf it
"""
COMMANDS = frozenset(f"{_LETTERS} {_SYMBOLS} {_OPERATORS} {_LAYOUT}".split())

# Common spellings that one of the typesetters lacks. A numbered environment would also take its
# numbers from the notebook's own equations.
_RESPELLINGS = [
    (re.compile(pattern), spelling)
    for pattern, spelling in [
        (r"\\(begin|end)\{(?:align\*?|split)\}", r"\\\1{aligned}"),
        (r"\\(begin|end)\{(?:gather|equation)\*?\}", r"\\\1{gathered}"),
        (r"\\tag\{([\w.]{1,20})\}", r"\\qquad\\text{(\1)}"),
        (r"\\bm\b", r"\\boldsymbol"),
        (r"\\arg(max|min)(?![a-z])", r"\\operatorname*{arg\\,\1}"),
    ]
]
_TEXT = re.compile(r"(\\text(?:bf|it|rm|sf|tt)?)\{([^{}]*)\}")
_SIGN = re.compile(r"\\?([_%&#$])")
_PIECE = re.compile(
    # These take an argument that MathJax would repeat or put in a style, so it must be plain.
    r"(?P<plain>\\(?:begin|end)\{(?:[pbBvV]?matrix|cases|aligned|gathered)\}"
    r"|\\begin\{array\}\{[lcr| ]{1,40}\}|\\end\{array\}"
    r"|\\color\{(?:red|green|blue|orange|purple|gray)\}"
    r"|\\\\(?:\[\d{1,2}(?:\.\d+)?(?:pt|mm|ex|em)\]|(?!\*?\[))"
    r"|\\[\s,:;!{}|%$&#_])"
    r"|\\(?P<command>[a-zA-Z]*)"
    r"|[{}%$#]"
)
# Typesetters recurse, so these limits keep their stacks small.
MOST_CHARACTERS = 4000
_MOST_COMMANDS = 400
_DEEPEST = 20


def vetted(source: str) -> str | None:
    """The formula as it may be given to a typesetter, or None if it may not."""
    if len(source) > MOST_CHARACTERS or source.count("\\") > _MOST_COMMANDS:
        return None
    for pattern, spelling in _RESPELLINGS:
        source = pattern.sub(spelling, source)
    source = _TEXT.sub(_without_signs, source)
    if r"\\" in source and r"\begin" not in source and r"\substack" not in source:
        # Outside an environment, some typesetters run the lines together.
        source = rf"\begin{{gathered}}{source}\end{{gathered}}"
    # TeX would take a bare percent sign for a comment, and drop the rest of the line.
    source = _PIECE.sub(lambda piece: r"\%" if piece[0] == "%" else piece[0], source)

    return source.strip() if _is_safe(source) else None


def _without_signs(text: re.Match[str]) -> str:
    """Move signs out of a text, where the typesetters disagree on whether to escape them."""
    command, words = text.groups()
    words = _SIGN.sub(lambda sign: f"}}\\{sign[1]}{command}{{", words)
    return f"{command}{{{words}}}"


def _is_safe(source: str) -> bool:
    depth = 0
    for piece in _PIECE.finditer(source):
        if piece[0] == "{":
            depth += 1
        elif piece[0] == "}":
            depth -= 1
        elif not piece["plain"] and piece["command"] not in COMMANDS:
            return False
        if not 0 <= depth <= _DEEPEST:
            return False
    return depth == 0
