-- SQL's operators and functions, in terms of one another and of IQL's builtins, which are `iql.name` here.
--
-- A call takes the first definition whose parameters' kinds fit its arguments as they are, or else the first that they
-- convert to. A kind in quotes is a literal word. Names that start with `_` are not for users.
--
-- An aggregate reads its parameters only inside other aggregates, which take on the call's DISTINCT, FILTER and OVER.
-- Or it reads the table `grouped`, which has the parameters `x` and `y` of each row, in the order that the call asks for.

-- Operators
define +(a number) = a;
define +(a number, b number) = iql.add(a, b);
define +(d date, n int) = iql.addDays(d, n);
define +(n int, d date) = iql.addDays(d, n);
define -(a number, b number) = iql.subtract(a, b);
define -(d date, n int) = iql.addDays(d, -n);
define -(a date, b date) = iql.daysBetween(b, a);
define *(a number, b number) = iql.multiply(a, b);
define /(a number, b number) = iql.floatDivide(a, b);
define //|divide(a int, b int) = iql.div(a, b);
define //|divide(a number, b number) = a / b;
define mod(a number, b number) = iql.mod(a, b);
define _between(v, low, high) = v >= low and v <= high;
define _like(s text, pattern text) = iql.like(s, pattern);
define _ilike(s text, pattern text) = iql.like(iql.lower(s), iql.lower(pattern));

-- Casts
define _count(n int) = n;
define _bool(v bool) = v;
define _bool(v number) = v <> 0;
define _bool(s text) = case
  when lower(s) in ('true', 't', 'yes', 'y', '1') then true
  when iql.demand(lower(s) in ('false', 'f', 'no', 'n', '0'), 'the text ''' || s || ''' is not a bool') and s is not null then false end;
define _int(v int) = v;
define _int(v bool) = case when v then 1 when not v then 0 end;
define _int(v float) = iql.toInt(case when abs(v % 1) = 0.5 then 2 * round(v / 2) else round(v) end);
define _int(v number) = iql.toInt(iql.round(v, 0));
define _int(s text) = coalesce(try(iql.toInt(s)), try(_int(iql.toDecimal(s))), _int(iql.toFloat(s)));
define _huge(v) = iql.round(iql.toDecimal(v), 0);
define _float(v bool) = iql.toFloat(_int(v));
define _float(s 'infinity') = 1 / 0;
define _float(s '-infinity') = -1 / 0;
define _float(s 'nan') = 0 / 0;
define _float(v) = iql.toFloat(v);
define _decimal(v, digits, zero) = iql.round(iql.toDecimal(v), digits) + zero;
define _within(v, low, high) = case when v between low and high then v end;
define _text(s text) = s;
define _text(d date) = iql.toString(d);
define _text(t time) = iql.formatDate(t, '%Y-%m-%d %H:%M:%S') || rtrim(rtrim(iql.formatDate(t, '.%6f'), '0'), '.');
define _text(v float) = lower(iql.replaceRegex(iql.replaceRegex(iql.toString(v), 'e(\d)', 'e+$1'), 'e-(\d)$', 'e-0$1'));
define _text(v number) = iql.toString(v);
define _text(v bool) = iql.toString(v);
define _date|date(v) = iql.date(v);
define _timestamp(v) = iql.timestamp(v);
define _without_offset(s) = iql.replaceRegex(s, '(:\d\d(?:\.\d+)?) ?[-+]\d\d(?::?\d\d)?\s*$', '$1');

-- Any value
define if|iif(test, yes, no) = case when test then yes else no end;
define nullif(a, b) = case when a = b then null else a end;
define greatest(a, b) = case when a is null or b > a then b else a end;
define least(a, b) = case when a is null or b < a then b else a end;
define error(s text) = iql.demand(false, s);

-- Numbers
define abs(v number) = iql.abs(v);
define sign(v number) = case when v > 0 then 1 when v < 0 then -1 when v is not null then 0 end;
define round(v number) = iql.round(v, 0);
define round(v number, digits int) = iql.round(v, digits);
define floor(v float) = case when abs(v) < 1e18 then iql.toFloat(iql.floor(v)) else v end;
define floor(v number) = iql.floor(v);
define ceil|ceiling(v float) = -floor(-v);
define ceil|ceiling(v number) = iql.ceil(v);
define trunc(v number) = case when v < 0 then ceil(v) else floor(v) end;
define power|pow(a number, b number) = iql.power(a, b);
define sqrt(v number) = iql.sqrt(v);
define cbrt(v number) = _cube_root(v, sign(v) * power(abs(v), 1 / 3));
define _cube_root(v, about) = case when v / round(about) / round(about) = round(about) then round(about) else about end;
define exp(v number) = iql.exp(v);
define ln(v number) = iql.ln(v);
define log|log10(v number) = iql.log10(v);
define log(base number, v number) = log10(v) / log10(base);
define log2(v number) = _exponent(v, ln(v) / ln(2));
define _exponent(v, about) = case when power(2, least(round(about), 1023)) = v then round(about) else about end;
define pi() = 3.141592653589793e0;
define radians(v number) = v * (pi() / 180);
define degrees(v number) = v * (180 / pi());
define sin(v number) = iql.sin(v);
define cos(v number) = iql.cos(v);
define tan(v number) = iql.tan(v);
define asin(v number) = iql.asin(v);
define acos(v number) = iql.acos(v);
define atan(v number) = iql.atan2(v, 1);
define atan2(a number, b number) = iql.atan2(a, b);
define isnan(v number) = _float(v) > 1 / 0;
define isinf(v number) = abs(_float(v)) = 1 / 0;
define isfinite(v number) = abs(_float(v)) < 1 / 0;

-- Text
define length|len|char_length|character_length(s text) = iql.length(s);
define length|len|array_length(l list) = case when l is not null then (select count(*) from unnest(l)) end;
define strlen|octet_length(s text) = iql.byteLength(s);
define upper|ucase(s text) = iql.upper(s);
define lower|lcase(s text) = iql.lower(s);
define trim|btrim(s text) = ltrim(rtrim(s));
define trim|btrim(s text, unwanted text) = ltrim(rtrim(s, unwanted), unwanted);
define ltrim(s text) = ltrim(s, U&'\0020\00A0\1680\2000\2001\2002\2003\2004\2005\2006\2007\2008\2009\200A\202F\205F\3000');
define rtrim(s text) = rtrim(s, U&'\0020\00A0\1680\2000\2001\2002\2003\2004\2005\2006\2007\2008\2009\200A\202F\205F\3000');
define ltrim(s text, unwanted text) = iql.stripStart(s, unwanted);
define rtrim(s text, unwanted text) = iql.stripEnd(s, unwanted);
define substring|substr(s text, start positive, n positive) = iql.substring(s, start, n);
define substring|substr(s text, start int, n int) =
  iql.substring(s, case when start < 0 then length(s) + start + 1 else start end + least(n, 0), abs(n));
define substring|substr(s text, start int) = substring(s, start, 4294967295);
define left(s text, n int) = iql.substring(s, 1, case when n < 0 then length(s) + n else n end);
define right(s text, n int) = iql.substring(s, case when n < 0 then 1 - n else length(s) - n + 1 end, length(s) + abs(n));
define lpad(s text, n int) = lpad(s, n, ' ');
define rpad(s text, n int) = rpad(s, n, ' ');
define lpad(s text, n int, fill text) = iql.padLeft(iql.substring(s, 1, n), n, fill);
define rpad(s text, n int, fill text) = iql.padRight(iql.substring(s, 1, n), n, fill);
define replace(s text, old text, new text) = iql.replace(s, old, new);
define translate(s text, old text, new text) = iql.translate(s, old, new);
define repeat(s text, n int) = iql.repeat(s, n);
define reverse(s text) = iql.reverse(s);
define strpos|instr|position(s text, part text) = iql.indexOf(s, part);
define contains(s text, part text) = iql.contains(s, part);
define starts_with|prefix(s text, part text) = iql.startsWith(s, part);
define ends_with|suffix(s text, part text) = iql.endsWith(s, part);
define split_part(s text, separator text, n int) = iql.splitPart(s, separator, n);
define string_split|str_split|string_to_array|split(s text, separator text) = iql.split(s, separator);
define list_extract(l list, n int) = (
  select max(x) from (select x, row_number() over () as place, count(*) over () as size from unnest(l) as elements(x))
  where n in (place, place - size - 1));
define array_to_string(l list, separator text) = iql.joinWith(separator, l);
define concat(a, b) = coalesce(_text(a), '') || coalesce(_text(b), '');
define _separated(separator text, v) = coalesce(separator || v, '');
define concat_ws(separator text, joined) = substring(joined, length(separator) + 1);
define ascii(s text) = iql.codePoint(s);
define unicode|ord(s text) = case when s = '' then -1 else ascii(s) end;
define chr(n int) = iql.character(n);
define md5(s text) = iql.md5(s);
define levenshtein|editdist3(a text, b text) = iql.editDistance(a, b);

-- Regular expressions, whose classes such as `\w` have only ASCII here
define _classes(p) = replace(replace(replace(replace(replace(replace(replace(replace(replace(p, '\\', '\x5C'),
  '\w', '[[:word:]]'), '\W', '[[:^word:]]'), '\d', '[0-9]'), '\D', '[^0-9]'), '\s', '[\t\n\f\r ]'), '\S', '[^\t\n\f\r ]'),
  '\b', '(?-u:\b)'), '\B', '(?-u:\B)');
define regexp_matches|regexp_like(s text, pattern text) = iql.matches(s, _classes(pattern));
define regexp_matches|regexp_like(s text, pattern text, flags 'i') = _matches_in_any_case(s, pattern);
define _matches_in_any_case(s text, pattern text) = regexp_matches(s, '(?i)' || pattern);
define regexp_full_match(s text, pattern text) = regexp_matches(s, '\A(?:' || pattern || ')\z');
define regexp_extract(s text, pattern text) = regexp_extract(s, pattern, 0);
define regexp_extract(s text, pattern text, n int) = coalesce(iql.extract(s, _classes(pattern), n), iql.substring(s, length(pattern) + n, 0));
define _replacement(new) = iql.replaceRegex(replace(new, '$', '$$'), '\\(?:(\d)|(\\))', '$${$1}$2');
define regexp_replace(s text, pattern text, new text, flags 'g') = iql.replaceRegex(s, _classes(pattern), _expandable(new));
define regexp_replace(s text, pattern text, new text, flags 'gi') = regexp_replace(s, '(?i)' || pattern, new, 'g');
define regexp_replace(s text, pattern text, new text, flags 'i') = regexp_replace(s, '(?i)' || pattern, new);
define _expandable(new) = iql.replaceRegex(_replacement(new), '\$\{\}', '');
-- The first match takes the rest of the text with it, which leaves no second one.
define regexp_replace(s text, pattern text, new text) = case
  when iql.demand(not contains(new, '\0'), '`\0` in a replacement is supported only with the option ''g''')
  then iql.replaceRegex(s, '(?:' || _classes(pattern) || ')(?<rest>(?s:.*))', _expandable(new) || '${rest}') end;

-- Dates and timestamps
define millennium(t time) = (year(t) - 1) // 1000 + 1;
define century(t time) = (year(t) - 1) // 100 + 1;
define decade(t time) = year(t) // 10;
define year(t time) = iql.year(t);
define isoyear(t time) = year(date(t) + (4 - isodow(t)));
define quarter(t time) = (month(t) + 2) // 3;
define month(t time) = iql.month(t);
define week|weekofyear(t time) = iql.week(t);
define yearweek(t time) = 100 * isoyear(t) + week(t);
define day|dayofmonth(t time) = iql.day(t);
define dayofyear(t time) = iql.dayOfYear(t);
define dayofweek|weekday(t time) = isodow(t) % 7;
define isodow(t time) = iql.weekday(t);
define hour(t time) = iql.hour(t);
define minute(t time) = iql.minute(t);
define second(t time) = iql.secondOf(t);
define millisecond(t time) = microsecond(t) // 1000;
define microsecond(t time) = iql.toInt(iql.formatDate(t, '%S%6f'));
define epoch_us(t time) = iql.secondsBetween(date '1970-01-01', date_trunc('minute', t)) * 1000000 + microsecond(t);
define epoch_ms(t time) = epoch_us(t) // 1000;
define epoch_ms(n int) = make_timestamp(1000 * n);
define epoch(t time) = epoch_us(t) / 1000000;
define _apart(part 'epoch', a time, b time) = (epoch_us(a) - epoch_us(b)) / 1000000;
define _apart(part 'day', a time, b time) = (epoch_us(a) - epoch_us(b)) // 86400000000;
define to_timestamp(seconds int) = iql.addSeconds(date '1970-01-01', seconds);
define to_timestamp(seconds number) = make_timestamp(_int(seconds * 1000000));
define _moment(us, fraction) = _timestamp(strftime(to_timestamp((us - fraction) // 1000000), '%F %T.') || lpad(_text(fraction), 6, '0'));
define make_timestamp(us int) = _moment(us, (us % 1000000 + 1000000) % 1000000);
define dayname(t time) = iql.formatDate(t, '%A');
define monthname(t time) = iql.formatDate(t, '%B');
define make_date(y int, m int, d int) = iql.makeDate(y, m, d);
define make_timestamp(y int, m int, d int, h int, n int, s int) = iql.addSeconds(make_date(y, m, d), 3600 * h + 60 * n + s);
define last_day(t time) = iql.addMonths(make_date(year(t), 1, 31), month(t) - 1);
define date_trunc|datetrunc(part 'decade', t time) = _timestamp(make_date(10 * decade(t), 1, 1));
define date_trunc|datetrunc(part 'year', t time) = _timestamp(make_date(year(t), 1, 1));
define date_trunc|datetrunc(part 'quarter', t time) = _timestamp(make_date(year(t), 3 * quarter(t) - 2, 1));
define date_trunc|datetrunc(part 'month', t time) = _timestamp(make_date(year(t), month(t), 1));
define date_trunc|datetrunc(part 'week', t time) = _timestamp(date(t) + (1 - isodow(t)));
define date_trunc|datetrunc(part 'day', t time) = _timestamp(date(t));
define date_trunc|datetrunc(part 'hour', t time) = iql.addSeconds(date(t), 3600 * hour(t));
define date_trunc|datetrunc(part 'minute', t time) = iql.addSeconds(date(t), 3600 * hour(t) + 60 * minute(t));
define date_trunc|datetrunc(part 'second', t time) = iql.addSeconds(date_trunc('minute', t), second(t));
define date_diff|datediff(part 'year', a time, b time) = year(b) - year(a);
define date_diff|datediff(part 'quarter', a time, b time) = 4 * (year(b) - year(a)) + quarter(b) - quarter(a);
define date_diff|datediff(part 'month', a time, b time) = 12 * (year(b) - year(a)) + month(b) - month(a);
define date_diff|datediff(part 'week', a time, b time) = iql.daysBetween(a, b) // 7;
define date_diff|datediff(part 'day', a time, b time) = iql.daysBetween(a, b);
define date_diff|datediff(part 'hour', a time, b time) = 24 * iql.daysBetween(a, b) + hour(b) - hour(a);
define date_diff|datediff(part 'minute', a time, b time) = 60 * date_diff('hour', a, b) + minute(b) - minute(a);
define date_diff|datediff(part 'second', a time, b time) = 60 * date_diff('minute', a, b) + second(b) - second(a);
define _format(f) = replace(replace(replace(replace(replace(f, '%f', '%6f'), '%g', '%3f'), '%c', '%F %T'), '%x', '%F'), '%z', '%:::z');
define strftime(t time, f text) = iql.formatDate(t, _format(f));
define strftime(f text, t time) = strftime(t, f);
define strptime(s text, f text) = iql.parseTimestamp(replace(f, '.%f', '%.f'), s);
define try_strptime(s text, f text) = try(strptime(s, f));

-- Aggregates
define aggregate count|count_star() = iql.count(true);
define aggregate count(x) = iql.countValues(x);
define aggregate approx_count_distinct(x) = (select count(distinct x) from grouped);
define aggregate count_if|countif(x) = sum(_bool(x));
define aggregate sum|fsum(x number) = iql.sumOrNull(x);
define aggregate avg|mean(x number) = iql.avg(x);
define aggregate avg|mean(x timestamp) = make_timestamp(_int(avg(epoch_us(x))));
define aggregate min|any_value(x) = iql.min(x);
define aggregate max(x) = iql.max(x);
define aggregate bool_and|every(x bool) = min(x);
define aggregate bool_or(x bool) = max(x);
define aggregate arg_min|argmin|min_by(x, y) = iql.second(min(case when x is not null and y is not null then (y, x) end));
define aggregate arg_max|argmax|max_by(x, y) = iql.second(max(case when x is not null and y is not null then (y, x) end));
define aggregate variance|var_samp(x number) = iql.variance(x);
define aggregate var_pop(x number) = case when count(x) = 1 then 0 else var_samp(x) * (count(x) - 1) / count(x) end;
define aggregate stddev|stddev_samp(x number) = sqrt(var_samp(x));
define aggregate stddev_pop(x number) = sqrt(var_pop(x));
define aggregate first|arbitrary(x) = (select max(x) from (select x from grouped limit 1));
define aggregate last(x) = (select iql.second(max((n, x))) from (select x, row_number() over () as n from grouped));
define aggregate _first_present(x) = (select arg_min(x, n) from (select x, row_number() over () as n from grouped));
define aggregate list|array_agg(x) = case when count() > 0 then array(select x from grouped) end;
define aggregate string_agg|listagg|group_concat(x) = string_agg(x, ',');
define aggregate string_agg|listagg|group_concat(x, separator text) =
  case when count(x) > 0 then iql.joinWith(separator, array(select _text(x) from grouped)) end;
define aggregate mode(x) = (select iql.second(min((-n, x))) from (select x, count(*) as n from grouped where x is not null group by x));
define aggregate median(x number) = quantile_cont(x, 0.5);
define aggregate median(x timestamp) = quantile_cont(x, 0.5);
define aggregate median(x text) = quantile_disc(x, 0.5);
define _fraction(q) = case when iql.demand(q between 0 and 1, 'a quantile lies between 0 and 1') then q end;
define aggregate quantile_cont|percentile_cont(x number, q number) = (
  select min(x) + (max(x) - min(x)) * _float(min(place % 1))
  from (select _float(x) as x, row_number() over (order by x) - 1 as n, (count(*) over () - 1) * _fraction(q) as place from grouped where x is not null)
  where n between floor(place) and ceil(place));
define aggregate quantile_cont|percentile_cont(x timestamp, q number) = make_timestamp(_int(quantile_cont(epoch_us(x), q)));
define aggregate _percentile_cont_desc(x, q number) = quantile_cont(x, 1 - q);
define aggregate _percentile_disc_desc(x, q number) = (
  select max(x)
  from (select x, row_number() over (order by x desc) as n, count(*) over () * _fraction(q) as place from grouped where x is not null)
  where n >= place);
define aggregate quantile_disc|quantile|percentile_disc(x, q number) = (
  select min(x)
  from (select x, row_number() over (order by x) as n, count(*) over () * _fraction(q) as place from grouped where x is not null)
  where n >= place);
define aggregate regr_count(y number, x number) = count(x + y);
define aggregate regr_avgx(y number, x number) = avg(case when y is not null then x end);
define aggregate regr_avgy(y number, x number) = regr_avgx(x, y);
define aggregate regr_sxy(y number, x number) = (
  select sum(dx * dy) from (select x - avg(x) over () as dx, y - avg(y) over () as dy from grouped where x is not null and y is not null));
define aggregate regr_sxx(y number, x number) = var_pop(case when y is not null then x end) * regr_count(y, x);
define aggregate regr_syy(y number, x number) = regr_sxx(x, y);
define aggregate covar_pop(y number, x number) = regr_sxy(y, x) / regr_count(y, x);
define aggregate covar_samp(y number, x number) = regr_sxy(y, x) / nullif(regr_count(y, x) - 1, 0);
define aggregate corr(y number, x number) = regr_sxy(y, x) / sqrt(regr_sxx(y, x) * regr_syy(y, x));
define aggregate regr_slope(y number, x number) = regr_sxy(y, x) / regr_sxx(y, x);
define aggregate regr_r2(y number, x number) = case when regr_sxx(y, x) = 0 then null when regr_syy(y, x) = 0 then 1 else power(corr(y, x), 2) end;
define aggregate regr_intercept(y number, x number) = regr_avgy(y, x) - regr_sxy(y, x) / nullif(regr_sxx(y, x), 0) * regr_avgx(y, x);

-- Windows
define window percent_rank() = (rank() - 1) / greatest(_rows() - 1, 1);
define window cume_dist() = _rows_so_far() / _rows();
-- The first tiles each have one row more.
define _tile(n, size, larger) = 1 + case when n < larger * (size + 1) then n // (size + 1) else larger + (n - larger * (size + 1)) // size end;
define window ntile(tiles int) = case
  when iql.demand(tiles > 0, '`ntile` needs a positive count') then _tile(row_number() - 1, _rows() // tiles, _rows() % tiles) end;
-- How far the nth row of a frame is from the row with this number.
define _nth_step(number, n, low, high) = case
  when n > 0 and coalesce(greatest(low, 1 - number) + n - 1 <= high, true) then greatest(low, 1 - number) + n - 1 end;
define _axis(v float, direction, nulls) = coalesce(direction * v, nulls / 0);
define _axis(v number, direction, nulls) = coalesce(direction * (v + 0.0), nulls * 1000000000000000000000000000.0);
define _axis(t time, direction, nulls) = _axis(epoch_us(t), direction, nulls);
