//! The named functions on single values: what each takes and gives. The engine has their kernels.

mod notation;

use itertools::Itertools;

use super::op::{as_decimals, common_type, decimal};
use super::{Expr, Kind, Op};
use crate::diagnostic::{Code, Diagnostic, Result, Span};
use crate::value::{Decimal, Type, Value, time};

/// The digits after the point that `toDecimal` gives a float or a text that is not a literal.
pub const CONVERTED_SCALE: u8 = 10;

/// What a parameter takes, or what a function gives.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sort {
    Bool,
    Int,
    Float,
    /// Any number. As a result, its exact type depends on the arguments.
    Number,
    Text,
    /// A bag of texts. As a result, it keeps its order.
    Texts,
    /// A path or a location: a text that is not XML, so that swapped arguments are noticed.
    Path,
    /// A document or a node, or a text that spells a document. As a result, a document.
    Xml,
    /// A bag of nodes in document order.
    Nodes,
    /// A record of single values.
    Parameters,
    Date,
    Timestamp,
    /// A date or a timestamp. As a result, whichever the first argument is.
    Time,
    /// Any value that is not a tuple, record or bag.
    Single,
}

macro_rules! functions {
    ($($variant:ident $name:literal ($($parameter:ident),*) -> $result:ident $($fails:ident)?;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
        pub enum Function { $($variant),* }

        impl Function {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            pub fn can_fail(self) -> bool {
                match self { $(Self::$variant => !stringify!($($fails)?).is_empty()),* }
            }

            fn sorts(self) -> (&'static [Sort], Sort) {
                match self { $(Self::$variant => (&[$(Sort::$parameter),*], Sort::$result)),* }
            }
        }
    };
}

functions! {
    Div "div" (Number, Number) -> Number fails;
    Mod "mod" (Number, Number) -> Number fails;
    Abs "abs" (Number) -> Number fails;
    Round "round" (Number, Int) -> Number fails;
    Divide "divide" (Number, Number, Int) -> Number fails;
    FloatDivide "floatDivide" (Number, Number) -> Float;
    Floor "floor" (Number) -> Int fails;
    Ceil "ceil" (Number) -> Int fails;
    Sqrt "sqrt" (Float) -> Float fails;
    Power "power" (Float, Float) -> Float fails;
    Exp "exp" (Float) -> Float fails;
    Ln "ln" (Float) -> Float fails;
    Log10 "log10" (Float) -> Float fails;
    Sin "sin" (Float) -> Float fails;
    Cos "cos" (Float) -> Float fails;
    Tan "tan" (Float) -> Float fails;
    Asin "asin" (Float) -> Float fails;
    Acos "acos" (Float) -> Float fails;
    Atan2 "atan2" (Float, Float) -> Float fails;
    Like "like" (Text, Text) -> Bool;
    Upper "upper" (Text) -> Text;
    Lower "lower" (Text) -> Text;
    Trim "trim" (Text) -> Text;
    TrimStart "trimStart" (Text) -> Text;
    TrimEnd "trimEnd" (Text) -> Text;
    StripStart "stripStart" (Text, Text) -> Text;
    StripEnd "stripEnd" (Text, Text) -> Text;
    Translate "translate" (Text, Text, Text) -> Text;
    Repeat "repeat" (Text, Int) -> Text fails;
    CodePoint "codePoint" (Text) -> Int;
    Character "character" (Int) -> Text fails;
    ByteLength "byteLength" (Text) -> Int;
    Md5 "md5" (Text) -> Text;
    PadLeft "padLeft" (Text, Int, Text) -> Text fails;
    PadRight "padRight" (Text, Int, Text) -> Text fails;
    Reverse "reverse" (Text) -> Text;
    StartsWith "startsWith" (Text, Text) -> Bool;
    EndsWith "endsWith" (Text, Text) -> Bool;
    Contains "contains" (Text, Text) -> Bool;
    IndexOf "indexOf" (Text, Text) -> Int;
    Length "length" (Text) -> Int;
    Replace "replace" (Text, Text, Text) -> Text fails;
    Substring "substring" (Text, Int, Int) -> Text;
    EditDistance "editDistance" (Text, Text) -> Int fails;
    Split "split" (Text, Text) -> Texts;
    SplitPart "splitPart" (Text, Text, Int) -> Text;
    JoinWith "joinWith" (Text, Texts) -> Text fails;
    Matches "matches" (Text, Text) -> Bool fails;
    Extract "extract" (Text, Text, Int) -> Text fails;
    ReplaceRegex "replaceRegex" (Text, Text, Text) -> Text fails;
    Year "year" (Time) -> Int;
    Month "month" (Time) -> Int;
    Day "day" (Time) -> Int;
    Hour "hour" (Time) -> Int;
    Minute "minute" (Time) -> Int;
    SecondOf "secondOf" (Time) -> Int;
    Weekday "weekday" (Time) -> Int;
    Week "week" (Time) -> Int;
    DayOfYear "dayOfYear" (Time) -> Int;
    DaysBetween "daysBetween" (Time, Time) -> Int;
    SecondsBetween "secondsBetween" (Timestamp, Timestamp) -> Int;
    AddSeconds "addSeconds" (Timestamp, Int) -> Timestamp fails;
    AddDays "addDays" (Time, Int) -> Time fails;
    AddMonths "addMonths" (Time, Int) -> Time fails;
    ParseDate "parseDate" (Text, Text) -> Date fails;
    ParseTimestamp "parseTimestamp" (Text, Text) -> Timestamp fails;
    FormatDate "formatDate" (Time, Text) -> Text fails;
    MakeDate "makeDate" (Int, Int, Int) -> Date fails;
    ToDate "date" (Single) -> Date fails;
    ToTimestamp "timestamp" (Single) -> Timestamp fails;
    ToInt "toInt" (Single) -> Int fails;
    ToDecimal "toDecimal" (Single) -> Number fails;
    ToFloat "toFloat" (Single) -> Float fails;
    ToString "toString" (Single) -> Text;
    Demand "demand" (Bool, Text) -> Bool fails;
    Env "env" (Text) -> Text fails;
    ToXml "toXml" (Text) -> Xml fails;
    XmlFile "xmlFile" (Path) -> Xml fails;
    XPath "xpath" (Path, Xml) -> Text fails;
    XPathTexts "xpathTexts" (Path, Xml) -> Texts fails;
    XPathNodes "xpathNodes" (Path, Xml) -> Nodes fails;
    Xslt "xslt" (Path, Xml) -> Xml fails;
    XsltWith "xsltWith" (Parameters, Path, Xml) -> Xml fails;
    Validate "validate" (Path, Xml) -> Xml fails;
}

impl Sort {
    /// Its name in a signature.
    fn word(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::Int | Self::Float | Self::Number => "number",
            Self::Text | Self::Path | Self::Xml => "string",
            Self::Texts | Self::Nodes => "[ string ]",
            Self::Date | Self::Timestamp | Self::Time => "date",
            Self::Single | Self::Parameters => "a",
        }
    }

    /// The exact type that a value of type `ty` takes here, if it fits.
    fn fit(self, ty: &Type) -> Option<Type> {
        let exactly = |wanted: Type| wanted.widen(ty).filter(|wider| *wider == wanted);
        match self {
            Self::Bool => exactly(Type::Bool),
            Self::Int => exactly(Type::Int),
            Self::Float => exactly(Type::Float),
            Self::Text => exactly(Type::Text),
            Self::Texts => Type::bag(Type::Text, true).widen(ty),
            Self::Path => exactly(Type::Text).filter(|_| !matches!(ty, Type::Xml { .. })),
            Self::Xml if *ty == Type::Null => Some(Type::XML),
            Self::Xml => exactly(Type::Text).map(|_| ty.clone()),
            Self::Nodes => Some(Type::bag(Type::Xml { is_node: true }, true)),
            Self::Parameters if *ty == Type::Null => Some(Type::Record([].into())),
            Self::Parameters => {
                let parts = ty.parts().map(|part| Self::Single.fit(part)).collect::<Option<Vec<_>>>()?;
                matches!(ty, Type::Record(_)).then(|| ty.with_parts(parts))
            }
            Self::Single if matches!(ty, Type::Xml { .. }) => Some(Type::Text),
            Self::Date => exactly(Type::Date),
            Self::Timestamp => exactly(Type::Timestamp),
            Self::Number => Type::Int.widen(ty),
            Self::Time => Type::Date.widen(ty),
            Self::Single if *ty == Type::Null => Some(Type::Text),
            Self::Single => (!ty.is_compound() && !matches!(ty, Type::Bag { .. })).then(|| ty.clone()),
        }
    }
}

impl Function {
    /// Its type, as the checker reads it.
    pub fn signature(self) -> String {
        let (parameters, result) = self.sorts();
        parameters.iter().chain([&result]).map(|sort| sort.word()).join(" -> ")
    }

    pub fn is_on_xml(self) -> bool {
        let (parameters, result) = self.sorts();
        result == Sort::Xml || parameters.contains(&Sort::Xml)
    }

    /// Which argument of a function on XML is its path or location.
    pub fn subject(self) -> usize {
        usize::from(self == Self::XsltWith)
    }

    pub(super) fn call(self, arguments: Vec<Expr>, span: Span) -> Result<Expr> {
        let (parameters, result) = self.sorts();
        let fitted = parameters.iter().zip(&arguments).map(|(sort, argument)| {
            let ty = sort.fit(argument.ty()).filter(|ty| self.converts(ty));
            Ok(argument.cast(&ty.ok_or_else(|| self.refuse(*sort, argument.ty(), span))?, span))
        });
        let mut arguments: Vec<Expr> = fitted.collect::<Result<_>>()?;
        self.check_notation(&arguments, span)?;
        if let Some(literal) = self.literal(&arguments[0]) {
            return Ok(Expr::constant(literal));
        }
        let first = arguments[0].ty().clone();
        let digits = arguments
            .last()
            .and_then(Expr::as_constant)
            .and_then(|last| if let Value::Int(digits) = last { Some(*digits) } else { None });
        let ty = match (self, result) {
            (Self::Div | Self::Mod, _) => {
                let ty = common_type(&Type::Int, &arguments, span)?;
                arguments = arguments.iter().map(|argument| argument.cast(&ty, span)).collect();
                if self == Self::Div { Type::Int } else { ty }
            }
            (Self::FloatDivide, _) => {
                arguments = Op::Divide.call(arguments, span)?.children().to_vec();
                Type::Float
            }
            (Self::Round, _) if let (Type::Decimal(scale), Some(digits)) = (&first, digits) => {
                decimal(digits.clamp(0, (*scale).into()), span)?
            }
            (Self::Divide, _) => {
                let exact = arguments.iter().all(|argument| *argument.ty() != Type::Float);
                let digits = digits.filter(|digits| exact && *digits >= 0).ok_or_else(|| {
                    let error = Diagnostic::new(
                        Code::Type,
                        "`divide` takes two ints or decimals and a literal count of digits",
                        span,
                        "here",
                    );
                    error.hint("write `divide a b 2`; for floats, `round (a / b) 2`")
                })?;
                arguments = as_decimals(&arguments[..2], span).into_iter().chain([Expr::int(digits)]).collect();
                decimal(digits, span)?
            }
            (Self::ToDecimal, _) => {
                Type::Decimal(if matches!(first, Type::Text | Type::Float) { CONVERTED_SCALE } else { first.scale() })
            }
            (Self::Validate, _) if *arguments[1].ty() != Type::Text => arguments[1].ty().clone(),
            (_, Sort::Number | Sort::Time) => first,
            _ => result.fit(&Type::Null).expect("null fits every sort"),
        };
        Ok(Expr::new(Kind::Call(Op::Function(self), arguments, span), ty))
    }

    /// Whether a conversion has a meaning for this type. Other functions do not mind.
    fn converts(self, ty: &Type) -> bool {
        match self {
            Self::ToDate | Self::ToTimestamp => matches!(ty, Type::Text | Type::Date | Type::Timestamp),
            Self::ToInt | Self::ToDecimal | Self::ToFloat => ty.is_number() || *ty == Type::Text,
            _ => true,
        }
    }

    /// The value of `date "2024-01-31"` and its like, which serve as literals.
    fn literal(self, argument: &Expr) -> Option<Value> {
        let text = argument.as_constant().filter(|value| matches!(value, Value::Text(_) | Value::Float(_)))?.plain();
        match self {
            Self::ToDate => time::parse_date(&text).map(Value::Date),
            Self::ToTimestamp => time::parse_timestamp(&text).map(Value::Timestamp),
            Self::ToDecimal => Decimal::parse(&text).filter(|decimal| decimal.scale > 0).map(Value::Decimal),
            _ => None,
        }
    }

    fn refuse(self, sort: Sort, found: &Type, span: Span) -> Diagnostic {
        let (name, label) = (self.name(), format!("given `{found}`"));
        match sort {
            Sort::Int => Diagnostic::new(Code::Type, format!("`{name}` needs an int"), span, label)
                .hint("convert it with `toInt`"),
            Sort::Path => Diagnostic::new(Code::Type, format!("`{name}` needs a path here"), span, label)
                .hint("the path comes first, and the document last"),
            Sort::Parameters => {
                Diagnostic::new(Code::Type, format!("`{name}` needs a record of single values"), span, label)
                    .hint(r#"write `xsltWith {title: "Report"} "page.xslt" document`"#)
            }
            _ => Diagnostic::new(Code::Type, format!("`{name}` does not take `{found}`"), span, label)
                .hint("give it a single number, text or date"),
        }
    }
}
