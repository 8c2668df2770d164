//! The functions that a stylesheet defines with EXSLT's `func:function`.

use super::instruction::Action;
use super::run::{Context, Run};
use crate::xml::build::Builder;
use crate::xml::error::{Result, fail};
use crate::xml::name::is_blank;
use crate::xml::tree::Node;
use crate::xml::xpath::evaluate::Focus;
use crate::xml::xpath::expr::Expr;
use crate::xml::xpath::functions::Function;
use crate::xml::xpath::value::{Text, Value};

pub const FUNCTIONS: &str = "http://exslt.org/functions";

impl Node<'_> {
    pub(super) fn is_of_functions(self, local: &str) -> bool {
        self.is_element() && (self.name().uri, self.name().local) == (FUNCTIONS, local)
    }
}

/// A function's body has the focus of its call, which is passed before the arguments.
pub fn with_focus(arguments: Vec<Expr>) -> Vec<Expr> {
    let [position, size] = [Function::Position, Function::Last].map(|function| Expr::Call(function, Vec::new()));
    [Expr::Context, position, size].into_iter().chain(arguments).collect()
}

impl<'a> Run<'a> {
    pub fn defined(&self, function: usize, arguments: &[Value<'a>], node: Node<'a>) -> Result<Value<'a>> {
        let (body, mut out) = (&self.program.functions[function], Builder::default());
        let focus = Focus { node, position: arguments[1].number() as u32, size: arguments[2].number() as u32 };
        let names = body.iter().filter_map(|it| if let Action::Variable(_, name) = it.action { name } else { None });
        let arguments: Vec<_> = names.zip(arguments[3..].iter().cloned()).collect();
        let outer = self.result.take();
        self.nested(|| {
            self.body(body, &Context { focus, rule: None, arguments: &arguments }, &mut Vec::new(), &mut out)
        })?;
        if !out.take_text().is_some_and(|text| is_blank(&text)) {
            fail!("a function may write nothing; `func:result` gives its value");
        }
        Ok(self.result.replace(outer).unwrap_or(Value::Text(Text::EMPTY)))
    }
}
