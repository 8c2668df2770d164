use arrow::array::AsArray;
use arrow::datatypes::Float64Type;

use super::number::Plain;
use super::{DateFormat, Evidence, Mark, Marks, Number, Reading, Spelling};
use crate::value::Type;

/// Evidence that is shown one cell at a time takes no short cut but for plain ints.
#[test]
fn converting_gathers_the_evidence_that_seeing_does() {
    let cells =
        ["1", "0", "-12", "1.5", "1.0", "0.500", "1.500", "1,500", "-0.0", "1e2", "20240131", "20241301", "NA", ""];
    let more = [
        "true",
        "2024-01-31",
        "2024-02-30",
        "2024-01-31 00:00",
        "2024-01-31 10:00",
        "03/04/2024",
        "13/04/2024",
        "04/13/2024",
    ];
    let (cells, mut random) = ([&cells[..], &more].concat(), fastrand::Rng::with_seed(1));
    let types = [Type::Int, Type::Decimal(0), Type::Float, Type::Date, Type::Timestamp, Type::Bool];
    for _ in 0..20_000 {
        let date_format = ["%Y%m%d", "%d/%m/%Y"].get(random.usize(..6)).and_then(|format| DateFormat::new(format));
        let spelling = Spelling { date_format, ..Spelling::default() };
        let blank = Evidence::new(types.get(random.usize(..12)), &spelling);
        let near = random.usize(..cells.len());
        let column = Vec::from_iter((0..6).map(|_| cells[(near + random.usize(..4)) % cells.len()]));
        let verdict = |evidence: &Evidence| {
            let reading = evidence.reading("x", Marks::of([evidence], &spelling), &|_| String::new());
            reading.map_err(|fault| (fault.row, fault.cause))
        };
        let (mut first, mut seen, mut converted) = (blank.clone(), blank.clone(), blank);
        first.see(column[0], 0);
        seen.see_all(column.iter(), |row| row as u64);
        converted.convert(&verdict(&first).unwrap_or(Reading::Text), column.iter(), |row| row as u64);
        assert!(verdict(&seen) == verdict(&converted), "{column:?}");
    }
}

#[test]
fn a_plain_number_is_what_the_full_parser_reads() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..50_000 {
        let text: String =
            (0..random.usize(..22)).filter_map(|_| random.choice(*b"-.,00011223456789999").map(char::from)).collect();
        let mark = Mark::ALL[random.usize(..2)];
        let Some(plain) = Plain::parse(&text, mark) else { continue };
        let number = Number::parse(&text, mark).filter(|number| !number.is_code()).expect(&text);
        assert_eq!((plain.whole_digits, plain.scale), (number.shape.whole_digits, number.shape.scale), "{text}");
        assert_eq!(i128::from(plain.units), number.to_decimal().unwrap().units, "{text}");
        let float = Reading::Float(mark).array([&text].iter()).as_primitive::<Float64Type>().value(0);
        assert_eq!(float.to_bits(), number.to_float().unwrap().to_bits(), "{text}");
    }
}
