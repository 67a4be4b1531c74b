package syntax

import (
	"bytes"
	"regexp"
	"slices"

	"github.com/hashicorp/hcl/v2"
	hs "github.com/hashicorp/hcl/v2/hclsyntax"
)

const (
	// maxOperators bounds a chain such as !!!x or a?b:c?d:e, which nests without brackets.
	maxOperators = 2000
	// maxNumberBytes bounds a literal, whose conversion takes quadratic time.
	maxNumberBytes = 400
	// maxCopiedBytes bounds the work of HCL 2's parser, which copies a string
	// again for each line, $ and % in it.
	maxCopiedBytes = 8 << 30
	// commentEnd follows the text that the lexer is given, which would take
	// quadratic time on comments that are never closed.
	commentEnd = "\n*/"
)

var (
	hugeExponent = regexp.MustCompile(`^[-+]?[0-9_.]+[eEpP][-+]?0*[1-9][0-9]{3}`)
	closers      = map[hs.TokenType]hs.TokenType{
		hs.TokenOBrace: hs.TokenCBrace, hs.TokenOBrack: hs.TokenCBrack, hs.TokenOParen: hs.TokenCParen,
		hs.TokenTemplateInterp: hs.TokenTemplateSeqEnd, hs.TokenTemplateControl: hs.TokenTemplateSeqEnd,
		hs.TokenOQuote: hs.TokenCQuote, hs.TokenOHeredoc: hs.TokenCHeredoc,
	}
)

// limitCheck enforces the limits that HCL 2's parser lacks, a token at a time. It
// is copied to save its state at the point where the lexer will resume.
type limitCheck struct {
	// problem says why the parser must not be given the text.
	problem *Problem
	// fatal says that the text must not be read as HCL 1 either.
	fatal bool
	// template is the line of the first mark of an unrendered template, or 0.
	template int

	top      openDelimiter
	previous hs.TokenType
	tokens   int
	copied   int64
}

// openDelimiter is a bracket, string or heredoc that is open. It inherits the counts
// of the level around it, so that the limits hold for the parser's whole stack.
type openDelimiter struct {
	outer    *openDelimiter
	closer   hs.TokenType
	start    hcl.Pos
	inString bool
	// depth counts the open brackets and %{if} and %{for} directives, and
	// operators counts those of the expression that is being read.
	depth, operators int
}

// lexer is the library's LexConfig, LexExpression or LexTemplate.
type lexer func([]byte, string, hcl.Pos) (hs.Tokens, hcl.Diagnostics)

// checkHCL2 runs the library's lexer, which doesn't recurse, ahead of its parser,
// which does.
//
// The lexer keeps all its tokens in memory, so it gets the text a piece at a time.
// A piece may end in the middle of a token. The next one therefore starts at the
// last line end or comma outside a string, where the lexer has no state. If there
// was none, the piece doubles, but by no more bytes than there is memory for as tokens.
func checkHCL2(text []byte, lex lexer) limitCheck {
	saved := limitCheck{top: openDelimiter{outer: &openDelimiter{}, start: hcl.InitialPos}}
	for from, end := hcl.InitialPos, 0; ; {
		end = min(end+min(max(end-from.Byte, 16<<10), 8<<20), len(text))
		tokens, _ := lex(slices.Concat(text[from.Byte:end], []byte(commentEnd)), "", from)
		check := saved
		for _, t := range tokens {
			if check.add(t, text); check.problem != nil {
				return check
			}
			separates := t.Type == hs.TokenNewline || t.Type == hs.TokenComment || t.Type == hs.TokenComma
			if separates && !check.top.inString && t.Range.End.Byte <= end {
				saved, from = check, t.Range.End
			}
		}
		if end == len(text) {
			return check
		}
	}
}

// add takes the next token of text, and sets problem if it passes a limit.
func (c *limitCheck) add(t hs.Token, text []byte) {
	top, at := &c.top, t.Range.Start
	// A string counts as two tokens, though the lexer makes three of it.
	if t.Type != hs.TokenCQuote {
		c.tokens++
	}
	switch t.Type {
	case hs.TokenNewline, hs.TokenComment:
		if t.Range.End.Byte == len(text)+len(commentEnd) && bytes.HasPrefix(t.Bytes, []byte("/*")) {
			c.problem = &Problem{at.Line, "invalid HCL: a comment is not closed"}
		}
	case top.closer:
		*top = *top.outer
	case hs.TokenComma, hs.TokenEqual:
		top.operators = top.outer.operators
	case hs.TokenBang, hs.TokenMinus, hs.TokenPlus, hs.TokenStar, hs.TokenSlash, hs.TokenPercent, hs.TokenQuestion,
		hs.TokenAnd, hs.TokenOr, hs.TokenEqualOp, hs.TokenNotEqual, hs.TokenLessThan, hs.TokenLessThanEq,
		hs.TokenGreaterThan, hs.TokenGreaterThanEq, hs.TokenDot, hs.TokenOBrack:
		top.operators++
	case hs.TokenIdent:
		switch word := string(t.Bytes); {
		case c.previous != hs.TokenTemplateControl:
		case word == "if" || word == "for":
			top.outer.depth++
		case word == "endif" || word == "endfor":
			top.outer.depth = max(top.outer.depth-1, top.outer.outer.depth)
		}
	case hs.TokenNumberLit:
		if len(t.Bytes) > maxNumberBytes || hugeExponent.Match(t.Bytes) {
			c.problem, c.fatal = &Problem{at.Line, "a number is too long or too large; if it is text, put it in quotes"}, true
		}
	case hs.TokenQuotedLit, hs.TokenStringLit, hs.TokenQuotedNewline, hs.TokenTemplateInterp, hs.TokenTemplateControl:
		if bytes.ContainsAny(t.Bytes, "$%\n") {
			c.copied += int64(t.Range.End.Byte - top.start.Byte)
		}
	}
	if closer, opens := closers[t.Type]; opens {
		top.outer, top.closer, top.start = new(*top), closer, at
		isString := closer == hs.TokenCQuote || closer == hs.TokenCHeredoc
		if top.inString = top.inString || isString || closer == hs.TokenTemplateSeqEnd; !isString {
			top.depth++
		}
		if c.template == 0 && templateMark.Match(text[at.Byte:]) {
			c.template = at.Line
		}
	}
	switch {
	case top.depth > maxDepth || top.operators > maxOperators:
		c.problem, c.fatal = tooDeep(at.Line), true
	case c.tokens > maxTokens:
		c.problem, c.fatal = tooManyTokens(at.Line), true
	case c.copied > maxCopiedBytes:
		c.problem = &Problem{top.start.Line, "a string or heredoc is too long; move it to a file of its own"}
	}
	if t.Type != hs.TokenNewline && t.Type != hs.TokenComment {
		c.previous = t.Type
	}
}
