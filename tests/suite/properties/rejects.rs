//! An activity that passes each row's id on rejects just the rows whose ids do not come out.

use fastrand::Rng;
use iql::{Answer, Options, Script, Session, Value};
use itertools::Itertools;

use super::for_seeds;

/// Each takes rows `{id, a, b}` from `$`. Whether it may give a row more or less often than it got it comes first.
const STAGES: [(bool, &str); 21] = [
    (false, "[r | r <- $; r.a > 0]"),
    (false, r#"[r | r <- $; require r.a != 0 else "zero"; require div 6 r.a != 3 else "a is " ++ toString r.a]"#),
    (false, "[{..r, a: r.b, b: r.a} | r <- $]"),
    (false, "[{..r, b: count [l | l <- lookup; l.k = r.a]} | r <- $]"),
    (false, "[r | r <- $; member [l.k | l <- lookup] r.a]"),
    (false, "[r | r <- $; not (member [l.v | l <- lookup; l.k = r.a] r.b)]"),
    (false, "[r | r <- $; isNull r.a or r.a >= avg [s.a | s <- input]]"),
    (false, "[r | (r, top) <- [(r, max [s.b | s <- input]) | r <- $]; r.b != top]"),
    (false, r"latestBy (\r -> r.a) (\r -> r.b) ($)"),
    (false, r"take 4 (sortBy (\r -> desc r.b) ($))"),
    (false, "(($) -- [r | r <- distinct raw; r.b = 1])"),
    (false, r"uniqueKey (\r -> (r.a, r.b)) ($)"),
    (false, r"foreignKey (\r -> r.b) [l.v | l <- lookup] ($)"),
    (true, r"[r | (n, r) <- rowNumber (\r -> r.b) (\r -> r.a) ($); n < 3]"),
    (true, "distinct ($)"),
    (true, "[{..r, b: l.v} | r <- $; l <- lookup; l.k = r.a]"),
    (true, r#"[r | l <- lookup; r <- $; require l.k = r.b else "no key"; require l.v > 0 else toString l.v]"#),
    (true, "[{..r, a: l.v} | r <- $; l <- optional [l | l <- lookup; l.k = r.b]]"),
    (true, "[r | r <- $; (k, top) <- gc max [(s.a, s.b) | s <- input]; k = r.a; top = r.b]"),
    (true, "[r | l <- lookup; r <- [r | r <- $; r.a = l.v]]"),
    (true, "(let rows = $ in [r | r <- rows; r.a = 1] ++ [r | r <- rows; r.b > 1])"),
];

fn cell(random: &mut Rng) -> String {
    if random.u8(..8) == 0 { "null".into() } else { random.u8(..4).to_string() }
}

#[test]
fn an_activity_rejects_the_rows_that_do_not_come_out() {
    for_seeds(0..150, |seed| {
        let mut random = Rng::with_seed(seed);
        let rows = (0..random.usize(1..9)).flat_map(|id| {
            vec![format!("({id}, {}, {})", cell(&mut random), cell(&mut random)); 1 + random.usize(..4) / 3]
        });
        let rows = rows.collect_vec().join(", ");
        let lookup =
            (0..random.usize(..5)).map(|_| format!("({}, {})", cell(&mut random), cell(&mut random))).join(", ");
        let stages = (0..random.usize(1..5)).map(|_| random.choice(STAGES).unwrap()).collect_vec();
        let body = stages.iter().fold("input".to_owned(), |input, (_, stage)| stage.replace('$', &input));
        let script = format!(
            "source raw(id: int, a: int, b: int) = [{rows}]; source lookup(k: int, v: int) = [{lookup}];
            activity A(input = raw) = {body};
            [r.id | r <- raw]; [r.id | r <- A]; [r.id | r <- rejects A]; [r.id | (why, r) <- reasons A; not (isNull why)];"
        );
        let mut session = Session::new(Options::default()).unwrap();
        let outcomes = session.evaluate(&Script::new("", &script)).map_err(|errors| format!("{script}\n{errors:?}"))?;
        let bags = outcomes
            .iter()
            .filter_map(|it| if let Answer::Bag(rows) = &it.answer { Some(rows.iter().collect_vec()) } else { None });
        let [taken, given, rejected, explained]: [Vec<Value>; 4] = bags.collect_array().unwrap();
        let copies = |bag: &[Value], id: &Value| bag.iter().filter(|other| *other == id).count();
        let is_exact = stages.iter().all(|(multiplies, _)| !multiplies);
        let is_right = taken.iter().all(|id| match [&taken, &given, &rejected].map(|bag| copies(bag, id)) {
            [taken, given, rejected] if is_exact || given == 0 => rejected == taken - given,
            [taken, _, rejected] => rejected < taken,
        });
        (is_right && explained == rejected)
            .then_some(())
            .ok_or(format!("{script}\ngives {given:?}, rejects {rejected:?}"))
    });
}
