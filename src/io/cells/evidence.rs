//! What the cells of one column say about its type. Every reading is a candidate until a cell rules it out.

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};

use super::Spelling;
use super::date::{Dates, Order};
use super::number::{Mark, Number, Plain, Shape};
use super::reading::{Kind, Reading, is_bool, is_missing, lenient_bool};
use crate::value::Type;
use crate::value::time::MICROS_PER_DAY;

/// The first row in which something was seen.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FirstRow(u64);

impl FirstRow {
    const NEVER: Self = Self(u64::MAX);

    /// A candidate that is not `allowed` is out before the first row.
    fn unless(allowed: bool) -> Self {
        if allowed { Self::NEVER } else { Self(0) }
    }

    #[inline]
    pub fn get(self) -> Option<u64> {
        (self != Self::NEVER).then_some(self.0)
    }

    #[inline]
    pub fn never(self) -> bool {
        self == Self::NEVER
    }

    #[inline]
    fn note(&mut self, row: u64) {
        self.0 = self.0.min(row);
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NumberCandidate {
    pub mark: Mark,
    pub misfit: FirstRow,
    pub shape: Shape,
    pub grouped: FirstRow,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct DateCandidate {
    pub dates: Dates,
    pub misfit: FirstRow,
    pub has_time: bool,
    pub needs_order: FirstRow,
    pub short_year: FirstRow,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Evidence {
    #[serde(with = "declared")]
    pub declared: Option<Type>,
    /// Some cell is not empty.
    pub has_text: bool,
    /// Some cell is more than a word that stands for a value, such as `NA` or `NaN`.
    pub has_value: bool,
    pub bool_misfit: FirstRow,
    /// In the order of [`Mark::ALL`].
    pub numbers: [NumberCandidate; 2],
    /// In the order of [`Order::ALL`]; a `dateFormat` takes the place of both.
    pub dates: [DateCandidate; 2],
    /// The length of the longest plain int that was passed by without a look at `numbers`.
    int_digits: usize,
    next: Next,
}

/// How little work the next cell needs.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Next {
    Anything,
    OnlyNumbers,
    OnlyText,
}

impl Evidence {
    pub fn new(declared: Option<&Type>, spelling: &Spelling) -> Self {
        let numbers = Mark::ALL.map(|mark| {
            let allowed = declared.is_none_or(Type::is_number) && spelling.decimal.is_none_or(|given| given == mark);
            NumberCandidate {
                mark,
                misfit: FirstRow::unless(allowed),
                shape: Shape::default(),
                grouped: FirstRow::NEVER,
            }
        });
        let dates = Order::ALL.map(|order| {
            let is_spare = spelling.date_format.is_some() && order == Order::MonthFirst;
            DateCandidate {
                dates: spelling.date_format.clone().map_or(Dates::Ordered(order), Dates::Formatted),
                misfit: FirstRow::unless(matches!(declared, None | Some(Type::Date | Type::Timestamp)) && !is_spare),
                has_time: false,
                needs_order: FirstRow::NEVER,
                short_year: FirstRow::NEVER,
            }
        });
        let bool_misfit = FirstRow::unless(matches!(declared, None | Some(Type::Bool)));
        let (has_text, has_value) = (false, false);
        Self {
            declared: declared.cloned(),
            has_text,
            has_value,
            bool_misfit,
            numbers,
            dates,
            int_digits: 0,
            next: Next::Anything,
        }
    }

    /// The row that ruled out the last candidate.
    pub fn misfit(&self) -> FirstRow {
        let misfits = self.numbers.iter().map(|number| number.misfit).chain(self.dates.iter().map(|date| date.misfit));
        misfits.fold(self.bool_misfit, Ord::max)
    }

    /// Whether the cell would fit the declared type if it were the column's first. Nothing must have been seen yet.
    pub fn admits(&self, cell: &str) -> bool {
        self.declared.as_ref().is_none_or(|declared| *declared == Type::Text) || {
            let mut alone = self.clone();
            alone.examine(cell, 0);
            alone.misfit().never()
        }
    }

    /// What all the column's numbers ask of its type, under one mark.
    pub fn shape(&self, candidate: &NumberCandidate) -> Shape {
        Shape { whole_digits: candidate.shape.whole_digits.max(self.int_digits), ..candidate.shape }
    }

    /// A row is any number that grows down the table.
    #[inline]
    pub fn see(&mut self, cell: &str, row: u64) {
        match self.next {
            Next::OnlyText => {}
            Next::OnlyNumbers if let Some(Plain { whole_digits, scale: 0, .. }) = Plain::parse(cell, Mark::Point) => {
                self.int_digits = self.int_digits.max(whole_digits);
            }
            _ => self.examine(cell, row),
        }
    }

    /// Sees some cells. `row` gives the row of the cell with an index.
    pub fn see_all(&mut self, cells: impl Iterator<Item: AsRef<str>>, row: impl Fn(usize) -> u64) {
        for (index, cell) in cells.enumerate() {
            if self.next == Next::OnlyText {
                return;
            }
            self.see(cell.as_ref(), row(index));
        }
    }

    /// Sees some cells as it makes their array, which is right if `guess` proves to be the column's reading.
    /// Only the first cell of each kind costs more than its value does.
    pub fn convert(
        &mut self,
        guess: &Reading,
        cells: impl ExactSizeIterator<Item: AsRef<str>>,
        row: impl Fn(usize) -> u64,
    ) -> ArrayRef {
        let mut is_known = [false; Kind::COUNT];
        guess.array_seen(
            cells,
            #[inline(always)]
            |index, cell, kind| {
                if kind.is_some_and(|kind| is_known[kind.index()]) || self.next == Next::OnlyText {
                    return;
                }
                self.see(cell, row(index));
                if let Some(kind) = kind {
                    is_known[kind.index()] = self.is_done_with(kind, guess);
                }
            },
        )
    }

    /// Whether the candidates that are left read all cells of a kind alike.
    fn is_done_with(&self, kind: Kind, guess: &Reading) -> bool {
        let mut dates = self.dates.iter().filter(|date| date.misfit.never()).map(|date| &date.dates);
        match (kind, guess) {
            (Kind::Moment(moment), Reading::Date(guessed) | Reading::Timestamp(guessed)) => {
                let agrees =
                    |dates: &Dates| dates == guessed || !moment.needs_order && matches!(dates, Dates::Ordered(_));
                self.numbers.iter().all(|number| !number.misfit.never()) && dates.all(agrees)
            }
            _ => dates.next().is_none(),
        }
    }

    /// Whether the decimal marks of the table's other columns may have a say in this one's type.
    pub fn needs_marks(&self) -> bool {
        let [point, comma] = &self.numbers;
        comma.misfit.never() && (!comma.grouped.never() || point.misfit.never() && !point.grouped.never())
    }

    fn examine(&mut self, cell: &str, row: u64) {
        self.has_text |= !cell.is_empty();
        if is_missing(cell) {
            return;
        }
        if self.bool_misfit.never() && !is_bool(cell) && (self.declared.is_none() || lenient_bool(cell).is_none()) {
            self.bool_misfit.note(row);
        }
        let mut is_word = false;
        for candidate in self.numbers.iter_mut().filter(|candidate| candidate.misfit.never()) {
            let number = Number::parse(cell, candidate.mark);
            is_word |= number.as_ref().is_some_and(Number::is_word);
            match number.and_then(|number| shape_as(&number, self.declared.as_ref())) {
                Some(shape) => candidate.widen(shape, row),
                None => candidate.misfit.note(row),
            }
        }
        self.has_value |= !is_word;
        self.examine_date(cell, row);
        if self.has_value && !self.bool_misfit.never() && self.dates.iter().all(|date| !date.misfit.never()) {
            self.next = if self.misfit().never() { Next::OnlyNumbers } else { Next::OnlyText };
        }
    }

    #[inline]
    fn examine_date(&mut self, cell: &str, row: u64) {
        let mut certain = None;
        for candidate in self.dates.iter_mut().filter(|candidate| candidate.misfit.never()) {
            let moment = certain.or_else(|| candidate.dates.parse(cell));
            let fits = |micros: i64| self.declared != Some(Type::Date) || micros % MICROS_PER_DAY == 0;
            let Some(moment) = moment.filter(|moment| fits(moment.micros)) else {
                candidate.misfit.note(row);
                continue;
            };
            candidate.has_time |= moment.has_time;
            if moment.short_year {
                candidate.short_year.note(row);
            }
            if moment.needs_order {
                candidate.needs_order.note(row);
            } else {
                certain = Some(moment);
            }
        }
    }

    /// Adds what another part of the same column says.
    pub fn merge(&mut self, other: &Self) {
        self.has_text |= other.has_text;
        self.has_value |= other.has_value;
        self.int_digits = self.int_digits.max(other.int_digits);
        self.bool_misfit.note(other.bool_misfit.0);
        for (number, other) in self.numbers.iter_mut().zip(&other.numbers) {
            number.misfit.note(other.misfit.0);
            number.widen(other.shape, other.grouped.0);
        }
        for (date, other) in self.dates.iter_mut().zip(&other.dates) {
            date.has_time |= other.has_time;
            date.misfit.note(other.misfit.0);
            date.needs_order.note(other.needs_order.0);
            date.short_year.note(other.short_year.0);
        }
    }
}

/// Writes a declared type by its name.
mod declared {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    use crate::value::Type;

    pub fn serialize<S: Serializer>(ty: &Option<Type>, serializer: S) -> Result<S::Ok, S::Error> {
        ty.as_ref().map(Type::to_string).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Type>, D::Error> {
        let types = [Type::Bool, Type::Int, Type::Decimal(0), Type::Float, Type::Text, Type::Date, Type::Timestamp];
        let named =
            |name: String| types.into_iter().find(|ty| ty.to_string() == name).ok_or_else(|| de::Error::custom(name));
        Option::deserialize(deserializer)?.map(named).transpose()
    }
}

impl NumberCandidate {
    #[inline]
    fn widen(&mut self, shape: Shape, row: u64) {
        self.shape.widen(shape);
        if shape.grouped {
            self.grouped.note(row);
        }
    }
}

/// The number's shape in a column of the declared type, or `None` if it does not belong there.
#[inline]
fn shape_as(number: &Number, declared: Option<&Type>) -> Option<Shape> {
    match declared {
        None => (!number.is_code() && (number.shape.float || number.shape.fits_decimal())).then_some(number.shape),
        Some(Type::Int) => number.to_int().map(|_| number.shape),
        Some(Type::Float) => number.to_float().map(|_| number.shape),
        Some(_) => {
            let decimal = number.to_decimal()?;
            let digits = decimal.units.unsigned_abs().checked_ilog10().map_or(0, |log| log as usize + 1);
            let scale = decimal.scale.into();
            Some(Shape { whole_digits: digits.saturating_sub(scale), scale, ..number.shape })
        }
    }
}
