//! The spellings of DuckDB and PostgreSQL together, with their precedences.

use std::any::TypeId;

use sqlparser::ast::{Expr, UnaryOperator};
use sqlparser::dialect::{Dialect, GenericDialect, PostgreSqlDialect, Precedence};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

#[derive(Debug)]
pub struct Analytic;

macro_rules! allow {
    ($($feature:ident)*) => { $(fn $feature(&self) -> bool { true })* };
}

impl Dialect for Analytic {
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || matches!(character, '_' | '$')
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        PostgreSqlDialect {}.prec_value(precedence)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        PostgreSqlDialect {}.get_next_precedence(parser)
    }

    /// A sign binds tighter than `^`.
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        parser.consume_token(&Token::Minus).then(|| {
            let operand = parser.parse_subexpr(self.prec_value(Precedence::Caret))?;
            Ok(Expr::UnaryOp { op: UnaryOperator::Minus, expr: Box::new(operand) })
        })
    }

    fn supports_left_associative_joins_without_parens(&self) -> bool {
        false
    }

    fn supports_string_literal_column_alias(&self, is_explicit: bool) -> bool {
        is_explicit
    }

    allow! {
        allow_extract_custom allow_extract_single_quotes supports_array_typedef_with_brackets
        supports_comma_separated_trim supports_cte_materialization supports_dictionary_syntax
        supports_filter_during_aggregation supports_from_first_select supports_group_by_expr
        supports_group_by_with_modifier supports_in_empty_list supports_limit_comma supports_nested_comments supports_notnull_operator
        supports_numeric_literal_underscores supports_order_by_all supports_parens_around_table_factor
        supports_projection_trailing_commas supports_select_wildcard_except supports_select_wildcard_exclude
        supports_select_wildcard_rename supports_select_wildcard_replace supports_string_escape_constant
        supports_tilde_like_match_operator supports_trailing_commas supports_unicode_string_literal
        supports_values_as_table_factor supports_window_clause_named_window_reference
        supports_window_function_null_treatment_arg
    }
}
