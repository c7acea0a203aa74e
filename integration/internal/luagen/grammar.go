package luagen

import "strings"

// A template is Lua with marks:
//
//	<rule>    one of that rule's templates
//	<=kind>   a visible variable of that kind
//	<+kind>   the name of a new one, which is visible from the template's next <bind> or scope on
//	<do> <loop> <fn> <vfn>   the start of a scope: a block, a loop, a function or a variadic one
//	<end>     its end
//
// Variables keep their kind, so that most programs get far before they fail. A string grows by
// a bounded amount in each operation, since only one operand may be a long one.
type rule struct {
	leaves      []string // they end the recursion
	branches    []string
	leafPercent int
}

// These prefixes restrict a template.
const (
	onlyInLoop   = "LOOP "
	onlyVariadic = "VARIADIC "
)

// each splits templates at the ends of lines and at " | ".
func each(text string) (templates []string) {
	for line := range strings.Lines(strings.TrimSpace(text)) {
		templates = append(templates, strings.Split(strings.TrimSpace(line), " | ")...)
	}
	return templates
}

func leaves(text string) rule   { return rule{leaves: each(text)} }
func branches(text string) rule { return rule{branches: each(text)} }

var grammar = map[string]rule{
	"program": branches(`
		<globals> out(pcall(function(...) <vfn> <stmts> <stmts> <last> <end> end, 1, nil, 'z')); <summary>
		<globals> out(pcall(function() <fn> <stmts> <end> end)); out(pcall(function() <fn> <stmts> <end> end)); <summary>
		<globals> out(coroutine.resume(coroutine.create(function(...) <vfn> <stmts> <stmts> <end> end), 2, 3)); <summary>
		<globals> <stmts> <stmts> <summary>`),
	"globals": leaves(`local num, str, any, list, record, func = 3, 'ab', nil, {4, 5, 6}, {x = 1, y = 2, s = 'k'}, id; ` +
		`local object, thread = setmetatable({}, {__index = record}), coroutine.create(function(...) return coroutine.yield(...) end);`),
	"summary": leaves(`out(num, str, any, list, record, object, <=num>, <=str>, <=any>); return log`),

	"stmts": {leaves: each(`<stmt>`), branches: each(`<stmt> <stmt> | <stmt> <stmt> | <stmt> <stmt> <stmt>`), leafPercent: 25},
	"stmt": {
		leaves:   each(`out(<=num>, <=str>, <=any>); | <=num> = <=num> + 1; | local <+num> = <digit>; <bind>`),
		branches: each(`<declare> | <declare> | <assign> | <assign> | <control> | <control> | <looping> | <effect> | <effect> | <guarded> | <closures>`),
	},
	"last": leaves(`return; | return <values>; | return <values> | return <call> | return <=any> | return (<call>) | out(<=num>)`),

	"declare": branches(`
		local <+num> = <num>; <bind> | local <+str> = <str>; <bind> | local <+any> = <any>; <bind> | local <+any>; <bind>
		local <+num>, <+str> = <num>, <str>; <bind> | local <+any>, <+any>, <+any> = <values>; <bind>
		local <+num> = <num>, <values>; <bind> | local <+num>, <+any>, <+any> = <num>; <bind>
		local <+list> = <list>; <bind> | local <+record> = <record>; <bind> | local <+object> = <object>; <bind>
		local <+func> = <func>; <bind> | local <+thread> = <thread>; <bind> | local function <+func> <bind> <body>;`),
	"assign": branches(`
		<=num> = <num>; | <=str> = <str>; | <=any> = <any>; | <=any> = <any>; | <=func> = <func>; | <=list> = <list>;
		<=object> = <object>; | <=record> = <record>; | <=thread> = <thread>; | <place> = <any>; | <=record>.x = <num>;
		<=num>, <=num> = <=num>, <=num>; | <=num>, <=str>, <=any> = <num>, <str>, <values>;
		<place>, <place> = <values>; | <place>, <place>, <place> = <values>; | <place> = <values>;
		<=record>.x, <=record>.y = <=record>.y, <=record>.x; | <=record>, <=record>.x, <=record> = <record>, <num>, <record>;
		do local i, t = 1, {}; t[i], i, t[i + 1] = <any>, 2, <values>; i, t[i] = 5, i; out(i, t); end;
		function <=record>.m<body>; | function <=record>:m(<+any>) <fn> out(self, <=any>); <last> <end> end; | function <=func><body>;`),
	"place": leaves(`<=any> | <=any> | <=record>.z | <=record>[ <key> ] | <=object>.z | <=object>[ <key> ] | id(<=record>).w`),
	"key":   leaves(`1 | 2 | 3 | 0 | 1.5 | 'z' | 'w' | true | '1' | <digit> + 1`),

	"control": branches(`
		if <cond> then <block> end; | if <cond> then <block> else <block> end; | do <block> end;
		if <cond> then <block> elseif <cond> then <block> elseif <cond> then <block> else <block> end;
		LOOP if <cond> then break end; | LOOP if <cond> then <do> <stmts> break; <end> end;
		if <cond> and <digit> > 6 then <do> <last> <end> end;`),
	"block": branches(`<do> <stmts> <end>`),
	"looping": branches(`
		for <+num> = <digit>, 4 do <loop> <stmts> <end> end; | for <+num> = <bound>, <bound>, <stride> do <loop> <stmts> <end> end;
		for <+num>, <+num> in ipairs(<list>) do <loop> <stmts> <end> end;
		for <+num>, <+any> in pairs({ <any>, <any> }) do <loop> <stmts> <end> end;
		for <+num> in next, { 7, 8 } do <loop> <stmts> <end> end;
		for <+str>, <+any> in (<str>):gmatch(<capturing>) do <loop> <stmts> <end> end;
		for <+any>, <+any>, <+any> in <iterator> do <loop> <stmts> <end> end;
		do local n = 0; while n < 3 and <cond> do <loop> n = n + 1; <stmts> <end> end; end;
		do local n = 0; while true do <loop> n = n + 1; <stmts> if n > 1 then break end <end> end; end;
		do local n = 0; repeat <loop> n = n + 1; local <+num> = n; <bind> <stmts> until n > 2 or <cond> <end>; end;
		do local n = 0; for k, v in pairs(<=record>) do n = n + #show(k) * #show(v); end; out(n); end;
		do local t, n = { 1, 2, p = 3, q = 4, [9] = 5 }, 0; for k, v in next, t do n = n + v; t[k] = nil; end; out(n, next(t)); end;`),
	"bound":  leaves(`0 | 1 | 3 | -2 | 0.1 | 2.5 | '2' | #<=list> | <=num> % 4`),
	"stride": leaves(`1 | 2 | -1 | -1.5 | 0.7 | '1'`),
	"iterator": branches(`
		function(limit, i) <fn> if i < limit then return i + 1, <values> end <end> end, 2, 0
		coroutine.wrap(function() <fn> coroutine.yield(1, <values>); <stmts> coroutine.yield(<values>); <end> end)
		setmetatable({}, { __call = function(_, state, i) if not i then return state, i end end }), <num>
		id(next, { <any> }, nil, <any>)`),
	"closures": branches(`
		do local fs = {}; <collecting> for _, f in ipairs(fs) do out(f()); out(f(1)); end; end;
		do local function make(n) return function() n = n + 1; return n end, function() return n end end; ` +
		`local up, get = make(<num>); up(); make(0)(); out(get(), up(), get()); end;
		do local function down(n, ...) <vfn> if n == 0 then return ... end; <stmts> return down(n - 1, n, ...) <end> end; out(down(2)); end;
		do local keep; out(pcall(function() <fn> local <+num> = <num>; <bind> keep = <closure>; <fault> <end> end)); out(keep and keep()); end;
		do local get = coroutine.wrap(function() <fn> local <+num> = <num>; <bind> coroutine.yield(<closure>); <end> end)(); out(get(), get()); end;`),
	"collecting": branches(`
		for <+num> = 1, 3 do <loop> <collect> <end> end; | for <+num>, <+num> in ipairs({ 7, 8 }) do <loop> <collect> <end> end;
		while #fs < 3 do <loop> local <+num> = #fs; <bind> <collect> <end> end;
		repeat <loop> local <+num> = #fs; <bind> <collect> until (function() return #fs > 2, <=num> end)() <end>;`),
	"collect": branches(`fs[#fs + 1] = <closure>; | fs[#fs + 1] = <closure>; <stmt> | fs[#fs + 1] = <closure>; if <cond> then break end;`),
	"closure": leaves(`
		function() <=num> = <=num> + 1; return <=num>, <=num> end
		function() return (function() <=num> = <=num> * 2; return <=num> end)() end`),

	"effect": branches(`
		out(<values>); | out(<values>); | out(<any>); | out(<call>); | <call>; | out(<library>); | out(<library>);
		table.insert(<=list>, <num>); | table.insert(<=list>, 1, <num>); | out(table.remove(<=list>)); | out(table.remove(<=list>, 1));
		do local t = <=list>; t[#t + 1] = <digit>; end; | out(<holes>);
		do local t = { <num> % 5, 2, <digit>, 7, <digit>, 1, <digit> }; out(pcall(table.sort, t, <order>)); out(t); end;
		do local t = {}; for i = 1, 4 + <digit> * 3 do t[i] = i * 37 % 41 end; table.sort(t, function(p, q) return p % 3 < q % 3 end); out(t); end;
		out(coroutine.resume(<=thread>, <values>)); out(coroutine.status(<=thread>));
		do local co = <thread>; out(coroutine.resume(co, <values>)); out(coroutine.resume(co, <values>)); out(coroutine.status(co)); end;
		if coroutine.running() then out(coroutine.yield(<values>)); end;`),
	"order": leaves(`nil | function(p, q) return p > q end | function(p, q) return p <= q end | function() return true end`),
	"holes": leaves(`
		#{ <maybe>, <maybe>, <maybe>, <maybe>, <maybe> } | #{ <maybe>, <maybe>, id(<maybe>, <maybe>) } | unpack({ <maybe>, <maybe>, <maybe>, [4] = 1 })
		#{ 1, 2, 3, 4, 5, 6, 7, 8, <maybe>, 1, 2, <maybe>, 4, 5, 6, <maybe>, 8, <maybe>, <maybe> }
		(function(t) t[<digit>] = 1; t[<digit>] = 1; t[<digit>] = 1; t[<digit>] = 1; t[<digit>] = 1; return #t end)({ <maybe>, x = 1 })
		(function(t) t[<digit> + 1] = nil; return #t end)(cjson.decode('[1,2,3,4,5,6,7,8,9,10,11]'))
		(function(t) for i = 1, 6 + <digit> do t[i] = i end; t[<digit> + 1], t[<digit> + 1] = nil; return #t end)({})`),
	"maybe": leaves(`nil | 1 | 2`),

	"guarded": branches(`
		out(pcall(function() <fn> <fault> <end> end)); | out(pcall(function(<+any>) <fn> <stmts> <fault> <end> end, <any>));
		out(pcall(function() <fn> local <+any>, <+str> = <any>, <str>; <bind> <fault> <end> end)); | out(pcall(<=func>, <values>));
		out(xpcall(function() <fn> <stmt> <fault> <end> end, function(<+any>) <fn> <stmt> return <=any>, 1 <end> end));
		out(pcall(coroutine.wrap(function() <fn> <fault> <end> end))); | out(pcall(<builtin>, <values>));
		out(pcall(function() <fn> local function inner() <fault> end; <relay> <end> end));
		if <digit> + <digit> > 13 then <fault> end;`),
	"relay": leaves(`inner(); | return inner() | return (inner()) | return coroutine.wrap(inner)()`),
	"fault": branches(`
		error(<any>); | error(<str>, <level>); | error({ err = <short> }); | assert(<any>, <short>); | out(assert(<values>));
		out(<wild> <arithmetic> <wild>); | out(<wild> <comparison> <wild>); | out(<wild> .. <short>); | out(<short> .. <wild> .. <short>);
		out(- <wild>); | out(#<prefix>.s); | out(<prefix>(<values>)); | out(<prefix>:m(<values>)); | out(<prefix> . z . w , 1);
		<prefix>.z.w = <any>; | out({ <prefix>[ <wild> ] , <prefix> . q }); | ({})[ <wild> ] = 1; | out(#<=any>); | out(missing);
		missing = <any>; | string.rep = 1; | for i = <wild>, <wild>, <wild> do break end; | (function(v) for k in v do break end end)(<=any>);
		out(<builtin>(<values>)); | out(<builtin>(<wild>)); | out((<str>):<method>(<values>)); | out(coroutine.yield(<values>));
		do local alias = <builtin>; out(alias(<wild>, <wild>)); end; | out(({ m = <builtin> }):m(<wild>));`),
	"level":      leaves(`0 | 1 | 2 | 2 | 3`),
	"wild":       branches(`<prefix> | <prefix> | <=object> | <=num> | <literal> | (<any>)`),
	"prefix":     leaves(`<=any> | <=any> | <=str> | <=num> | <=record> | <=object> | <=func> | <=record>.z | <=list>[9] | (<=any>) | id(<=any>)`),
	"arithmetic": leaves(`+ | - | * | / | %`),
	"comparison": leaves(`<  | <=  | > | >= | == | ~=`),
	"builtin": leaves(`
		type | tonumber | select | rawequal | rawget | ipairs | pairs | assert | error | pcall | getmetatable
		string.len | string.upper | string.byte | string.reverse | math.floor | math.max | math.abs | table.getn | table.maxn
		coroutine.status | coroutine.create | coroutine.resume | bit.bnot`),
	"method": leaves(`len | sub | byte | upper | lower | nothing`),

	"values": {leafPercent: 30, leaves: each(`<literal> | <=any> | <=num>, <=str> | VARIADIC ...`), branches: each(`
		<any> | <any>, <any> | <any> , <values> | <call> | <any>, <call> | <call>, <any> | unpack(<=list>) | id()
		VARIADIC ... | VARIADIC <any>, ... | VARIADIC ..., <any> | VARIADIC select('#', ...) | VARIADIC select(2, 0, ...) | VARIADIC arg`)},
	"call": {leafPercent: 10, leaves: each(`id(<=any>, <=num>) | <=func>()`), branches: each(`
		<=func>(<values>) | <=func>( <values> ) | <=func> <quoted> | <=func> { <values> } | (<func>)(<values>) | id(<values>)
		({ m = <func> }):m(<values>) | select(<place_number>, <any>, <any>, <values>) | coroutine.wrap(function<body>)(<values>)
		setmetatable({}, { __call = <func> })(<values>)`)},
	"place_number": leaves(`1 | 2 | -1 | -2 | 5 | '#'`),
	"func":         {leafPercent: 25, leaves: each(`<=func> | id | out`), branches: each(`function<body>`)},
	"body": branches(`
		() <fn> <stmts> <last> <end> end | (<+any>) <fn> <stmts> <last> <end> end | (<+any>, <+any>) <fn> <stmt> <last> <end> end
		(...) <vfn> <stmts> <last> <end> end | (<+any>, ...) <vfn> <stmt> <last> <end> end`),
	"thread": {leaves: each(`<=thread>`), branches: each(`
		coroutine.create(function<body>)
		coroutine.create(function(...) <vfn> <stmt> out(coroutine.yield(<values>)); <stmt> <last> <end> end)
		coroutine.create(function(<+any>) <fn> for i = 1, 2 do <=any> = (function() return coroutine.yield(i) end)(); end; <fault> <end> end)`)},

	"any": {leafPercent: 35, leaves: each(`<literal> | <=any> | <=any> | <=num> | <=str> | VARIADIC (...)`), branches: each(`
		<num> | <str> | <cond> | <list> | <record> | <func> | <object> | (<call>) | <place> | <=thread>
		<any> and <any> | <any> or <any> | <any> and <any> or <any> | (<any> or <any>) and <any> | not <any> | ( <any> )
		<=record>[ <key> ] | <=list>[ <digit> ] | <=object> . x | { <values> } | { <any>; [ <key> ] = <any>, z = <call>, <values> }
		{ <any>, <any>, x = <call> } | <operation>`)},
	"operation": branches(`
		(<metered> <arithmetic> <num>) | (<digit> <arithmetic> <metered>) | (<metered> ^ 2) | (- <metered>)
		(<short> .. <metered> .. <short>) | (<metered> .. <digit>) | #<metered> | tostring(<metered>) | <metered>(<values>)
		(function(m) return setmetatable({}, m) <comparison> setmetatable({ 1 }, m) end)(<comparer>)`),
	"metered": branches(`(function(h) return setmetatable({}, { __add = h, __sub = h, __mul = h, __div = h, __mod = h, __pow = h, ` +
		`__unm = h, __concat = h, __call = h, __len = h, __tostring = h }) end)(<handler>)`),
	"handler": branches(`
		function(p, q) out(p, q); return <digit>, 1 end | function(<+any>, <+any>) <fn> <stmt> return <short> <end> end`),
	"comparer": branches(`
		{ __eq = <verdict>, __lt = <verdict>, __le = <verdict> } | { __eq = <verdict>, __lt = <verdict> }`),
	"verdict": branches(`function(p, q) <fn> out(p, q); return <any> <end> end`),
	"literal": leaves(`nil | true | false | <digit> | <numeral> | <quoted> | '10' | {}`),
	"cond": {leafPercent: 15, leaves: each(`<=any> | true | false | nil | <=num> > 2 | not <=any>`), branches: each(`
		<num> <comparison> <num> | <num> <comparison> <num> | <str> <comparison> <str> | (<any>) == (<any>) | <=any> ~= nil
		<cond> and <cond> | <cond> or <cond> | not (<cond>) | (<cond> or <cond>) and <cond> | (<any>)`)},

	"digit":   leaves(`0 | 1 | 2 | 3 | 4 | 5 | 6 | 7 | 8 | 9`),
	"numeral": leaves(`0.5 | .25 | 3. | 1e2 | 1E-2 | 0x1F | 0.1 | 255 | 1700000000.5 | 1e15 | 2^53 | 017`),
	"num": {leafPercent: 45, leaves: each(`<digit> | <digit> | <numeral> | <=num> | <=num> | <=num> | <=num>`), branches: each(`
		<num> + <num> | <num> - <num> | <num> * <num> | <num> / <divisor> | <num> % <divisor> | - <=num> | ( <num> ) | (<num>) * (<num>)
		(<numeric> + <num>) | (<num> * <numeric>) | (- <numeric>) | <digit> ^ 2 | (<=num> % 8 - <=num> % 1) ^ 2 | 2 ^ - <digit> | (<digit> + 0.1) ^ 3
		#(<str>) | #<=list> | <=record>.x | <=record> . y | (<cond> and <num> or <num>) | (tonumber(<=any>) or <num>)
		math.floor(<num>) | math.ceil(<num>) | math.abs(<num>) | math.max(<num>, <num>) | math.min(<num>, <numeric>)
		math.fmod(<digit> - 4, <divisor>) | math.sqrt(<digit>) | select('#', <values>) | (out(<num>))
		(function() <=num> = <=num> + 1; return <digit> end)()`)},
	"divisor": leaves(`2 | 3 | 7 | -3 | 0.1 | 2.5 | '4'`),
	"numeric": leaves(`'10' | '0x10' | '\0325\t' | "1e1" | '-.5' | <digit> .. <digit>`),

	"quoted": leaves(`'' | 'a' | "b" | 'hello' | 'a,b;c' | "\65\t\\" | 'x\0y' | [[l]] | [=[]]]=] | '12' | "\"'" | '\200' | 'k=v'`),
	"short":  {leafPercent: 70, leaves: each(`<quoted> | <quoted> | <digit> | <numeral>`), branches: each(`(<str>):sub(1, 3) | type(<any>)`)},
	"str": {leafPercent: 45, leaves: each(`<quoted> | <=str> | <=str>`), branches: each(`
		<str> .. <short> | <short> .. <str> | <short> .. <=str> .. <short> | (<short> .. <short>) .. <str> | <text_of_number> | type(<any>)
		(<str>):upper() | (<str>):sub(<offset>, <offset>) | string.reverse(<str>) | string.rep(<quoted>, <digit> - 2) | <=record>.s
		(<cond> and <str> or <str>) | tostring(not <=any>) | table.concat({ <short>, <short> }, <quoted>) | (out(<str>))`)},
	"text_of_number": branches(`tostring(<digit> / <divisor>) | <numeral> * <digit> .. '' | show(<num>)`),
	"offset":         leaves(`1 | 2 | 0 | -1 | -3 | 9 | '2' | 1.9`),
	"capturing":      leaves(`'%a' | '(%w)(%w?)' | '[^,;]+' | '(.)()'`),
	"library": branches(`
		(<str>):find(<capturing>, <offset>) | (<str>):match(<capturing>) | (<str>):byte(<offset>, <offset>) | (<str>):find(<quoted>, 1, true)
		string.gsub(<short>, <capturing>, function<body>) | string.gsub(<short>, <capturing>, <=object>) | (<str>):gsub('%a', '%0.', 2)
		string.format('%5s|%-3d|%.2f|%q|%g|%x', <short>, <digit>, <numeral>, <quoted>, <numeral>, <digit>) | tonumber(<str>) | tonumber(<short>, 16)
		unpack(<list>, <offset>, <digit>) | table.concat({ <short>, <any> }) | math.modf(<num>) | next({}) | rawget(<=object>, <key>)
		rawequal(<any>, <any>) | rawset(<=object>, <key>, <any>) | getmetatable(<object>) | table.foreachi(<list>, <func>)
		cjson.decode(cjson.encode({ <digit>, <quoted>, { k = <numeral> } })) | cmsgpack.unpack(cmsgpack.pack(<num>, <str>, <=list>))
		pcall(loadstring('local\32a=...\nreturn\32a+1'), <any>) | redis.call('echo', <short>) | redis.pcall('echo', <quoted>, <literal>)`),

	"list": {leafPercent: 40, leaves: each(`<=list> | <=list> | {}`), branches: each(`
		{ <num>, <num> } | { <num>; <num>, <num>, } | { <num>, unpack(<=list>) } | { (<str>):byte(1, 3) }`)},
	"record": {leafPercent: 40, leaves: each(`<=record>`), branches: each(`
		{ x = <num>, y = <num>, s = <str> } | { <any>, x = <num>, ['y'] = <num>; s = <short> .. '', z = <any>, m = <func> }`)},
	"object": {leafPercent: 25, leaves: each(`<=object>`), branches: each(`
		setmetatable({}, { __index = <record> }) | setmetatable({ z = <any> }, { __index = <object>, __newindex = <object> })
		setmetatable({ <any> }, { __index = function(<+any>, <+any>) <fn> <stmt> <last> <end> end })
		setmetatable({}, { __newindex = function(t, k, v) <fn> out(k, v); rawset(t, k, <any>); <end> end })
		setmetatable({}, { __index = <literal>, __newindex = <literal>, __call = <literal>, __metatable = <literal> })
		setmetatable({}, { __add = <func>, __lt = <func>, __call = <func>, __unm = <func>, __concat = <handler> })`)},
}
