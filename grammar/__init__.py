"""From a model's text to its syntax tree.

`lexer` cuts the text into tokens, `postlexer` groups them into statements and picks out the keywords, and `parser`
runs each statement through the `tables` of `opt.lark`, whose rules call `builder`. `diagnosis` words a refusal.
"""

from plainopt.grammar.errors import ModelError, Place, Text
from plainopt.grammar.parser import parse, parse_expression

__all__ = ["ModelError", "Place", "Text", "parse", "parse_expression"]
