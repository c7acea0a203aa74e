package syntax

// Token is a kind of word or symbol. Those of operators also name them in the tree.
type Token uint8

// The tokens.
const (
	eof Token = iota
	identifier
	numeral
	quoted

	And // the first keyword
	kwBreak
	kwDo
	kwElse
	kwElseif
	kwEnd
	kwFalse
	kwFor
	kwFunction
	kwIf
	kwIn
	kwLocal
	kwNil
	Not
	Or
	kwRepeat
	kwReturn
	kwThen
	kwTrue
	kwUntil
	kwWhile

	Plus // the first symbol
	Minus
	Star
	Slash
	Percent
	Caret
	Hash
	Equal
	NotEqual
	Less
	LessEqual
	Greater
	GreaterEqual
	DotDot
	ellipsis
	assign
	openParen
	closeParen
	openBrace
	closeBrace
	openBracket
	closeBracket
	semicolon
	colon
	comma
	dot
	tokenCount
)

var spellings = [tokenCount]string{
	eof: "<eof>", identifier: "<name>", numeral: "<number>", quoted: "<string>",

	And: "and", kwBreak: "break", kwDo: "do", kwElse: "else", kwElseif: "elseif", kwEnd: "end", kwFalse: "false",
	kwFor: "for", kwFunction: "function", kwIf: "if", kwIn: "in", kwLocal: "local", kwNil: "nil", Not: "not", Or: "or",
	kwRepeat: "repeat", kwReturn: "return", kwThen: "then", kwTrue: "true", kwUntil: "until", kwWhile: "while",

	Plus: "+", Minus: "-", Star: "*", Slash: "/", Percent: "%", Caret: "^", Hash: "#",
	Equal: "==", NotEqual: "~=", Less: "<", LessEqual: "<=", Greater: ">", GreaterEqual: ">=",
	DotDot: "..", ellipsis: "...", assign: "=", openParen: "(", closeParen: ")", openBrace: "{", closeBrace: "}",
	openBracket: "[", closeBracket: "]", semicolon: ";", colon: ":", comma: ",", dot: ".",
}

// reserved finds a keyword or a symbol by its spelling.
var reserved = func() map[string]Token {
	tokens := map[string]Token{}
	for t := And; t < tokenCount; t++ {
		tokens[spellings[t]] = t
	}
	return tokens
}()

func (t Token) String() string { return spellings[t] }
