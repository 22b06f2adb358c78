//! A query as SQL over its tables, for the queries that plain joins can answer.
//!
//! The query has already been bound, so its names are known to be good. Anything whose meaning
//! SQL would change is refused.

use itertools::Itertools;

use crate::bind::Output;
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::syntax::*;
use crate::value::{Comparison, Value};
use patterns::Patterns;

mod patterns;

fn refusal(what: &str, span: Span) -> Error {
    Error::new(format!("to_sql cannot express {what}; use explain to see the plan")).at(span)
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn literal(value: &Value, span: Span) -> Result<String> {
    Ok(match value {
        Value::Null => "NULL".into(),
        Value::Bool(_) | Value::Int(_) | Value::Decimal(_) => value.to_text()?,
        Value::Float(float) if float.is_finite() => value.to_text()?,
        Value::Text(text) => format!("'{}'", text.replace('\'', "''")),
        Value::Date(_) => format!("DATE '{}'", value.to_text()?),
        Value::LocalDateTime(_) | Value::DateTime(_) => format!("TIMESTAMP '{}'", value.to_text()?),
        Value::List(items) => format!(
            "[{}]",
            items.iter().map(|item| literal(item, span)).collect::<Result<Vec<_>>>()?.join(", ")
        ),
        other => return Err(refusal(&other.kind().to_string(), span)),
    })
}

struct Translator<'a> {
    parameters: &'a [&'a Value],
    patterns: Patterns<'a>,
    conditions: Vec<String>,
}

pub(crate) fn translate(
    catalog: &Catalog,
    statement: &Statement,
    parameters: &[&Value],
    outputs: &[Output],
) -> Result<String> {
    let mut translator = Translator { parameters, patterns: Patterns::new(catalog), conditions: vec![] };
    let [clauses] = statement.query.parts.as_slice() else { return Err(refusal("UNION", Span::default())) };
    for clause in clauses {
        match clause {
            Clause::Match(clause) if !clause.optional => translator.matching(clause)?,
            Clause::Return(projection) if !projection.star => return translator.select(projection, outputs),
            Clause::Procedure(it) => return Err(refusal("this clause", it.call.name.span)),
            Clause::Match(Match { span, .. })
            | Clause::Unwind(_, Name { span, .. })
            | Clause::Subquery(CallSubquery { span, .. }) => {
                return Err(refusal("this clause", *span));
            }
            Clause::With(it) | Clause::Return(it) => return Err(refusal("this clause", it.span)),
        }
    }
    Err(refusal("a query with no RETURN", Span::default()))
}

impl<'a> Translator<'a> {
    fn column(&self, variable: &str, property: &Name) -> Result<String> {
        let column = self.patterns.read(variable, Some(&property.text));
        column.ok_or_else(|| refusal("this property", property.span))
    }

    /// A number that stands for a node or an edge.
    fn identity(&self, expr: &Expr) -> Option<String> {
        if let Kind::Variable(variable) = &expr.kind { self.patterns.read(variable, None) } else { None }
    }

    fn matching(&mut self, clause: &'a Match) -> Result<()> {
        for (variable, element) in self.patterns.add(clause)? {
            for (key, value) in &element.properties {
                self.conditions.push(format!(
                    "{} = {}",
                    self.column(&variable, key)?,
                    self.expression(value)?
                ));
            }
            self.conditions.extend(element.filter.as_ref().map(|it| self.expression(it)).transpose()?);
        }
        self.conditions.extend(clause.filter.as_ref().map(|it| self.expression(it)).transpose()?);
        Ok(())
    }

    fn select(&self, projection: &Projection, outputs: &[Output]) -> Result<String> {
        fn aggregates(expr: &Expr) -> bool {
            matches!(&expr.kind, Kind::Call(call) if crate::bind::find_aggregate(&call.name.text).is_some())
                || expr.children().into_iter().any(aggregates)
        }
        let exprs = || projection.items.iter().map(|it| &it.0);
        let items: Vec<_> = exprs()
            .zip(outputs)
            .map(|(expr, output)| Ok(format!("{} AS {}", self.expression(expr)?, quoted(&output.name))))
            .collect::<Result<_>>()?;
        let groups = exprs()
            .filter(|expr| exprs().any(aggregates) && !aggregates(expr))
            .map(|expr| self.expression(expr))
            .try_collect()?;
        let order = projection.order.iter().map(|(key, descends)| {
            let is_alias = |output: &Output| matches!(&key.kind, Kind::Variable(name) if name.eq_ignore_ascii_case(&output.name));
            let output = exprs().zip(outputs).find(|(expr, output)| *expr == key || is_alias(output));
            let text = output.map_or_else(|| self.expression(key), |it| Ok(quoted(&it.1.name)))?;
            let is_similarity = matches!(&output.map_or(key, |it| it.0).kind, Kind::Call(call) if is_udf(&call.name.text));
            Ok(format!("{text} {} NULLS {}", if *descends { "DESC" } else { "ASC" }, if *descends && !is_similarity { "FIRST" } else { "LAST" }))
        });
        let order = order.collect::<Result<_>>()?;
        let count =
            |expr: &Option<Expr>| expr.iter().map(|it| self.expression(it)).collect::<Result<Vec<_>>>();
        let sections = [
            (if projection.distinct { "SELECT DISTINCT" } else { "SELECT" }, items, ", "),
            ("FROM", self.patterns.matches()?.into_iter().collect(), ""),
            ("WHERE", self.conditions.clone(), " AND "),
            ("GROUP BY", groups, ", "),
            ("ORDER BY", order, ", "),
            ("LIMIT", count(&projection.limit)?, ""),
            ("OFFSET", count(&projection.skip)?, ""),
        ];
        Ok(sections
            .iter()
            .filter(|it| !it.1.is_empty())
            .map(|(keyword, parts, between)| format!("{keyword} {}", parts.join(between)))
            .join(" "))
    }

    fn list(&self, exprs: &[Expr], between: &str) -> Result<String> {
        Ok(exprs.iter().map(|expr| self.expression(expr)).collect::<Result<Vec<_>>>()?.join(between))
    }

    fn expression(&self, expr: &Expr) -> Result<String> {
        Ok(match &expr.kind {
            Kind::Literal(value) => literal(value, expr.span)?,
            Kind::Parameter(number) => literal(self.parameters[*number], expr.span)?,
            Kind::List(items) => format!("[{}]", self.list(items, ", ")?),
            Kind::Property(of, name) => match &of.kind {
                Kind::Variable(variable) => self.column(variable, name)?,
                _ => return Err(refusal("this property", name.span)),
            },
            Kind::Not(operand) => format!("(NOT {})", self.expression(operand)?),
            Kind::IsNull(operand) => format!("({} IS NULL)", self.expression(operand)?),
            Kind::Logic(Logic::And, operands) => format!("({})", self.list(operands, " AND ")?),
            Kind::Logic(Logic::Or, operands) => format!("({})", self.list(operands, " OR ")?),
            Kind::Binary(operator, left, right) => {
                let is_equality =
                    matches!(operator, Binary::Compare(Comparison::Equal | Comparison::NotEqual));
                let (left, right) =
                    match is_equality.then(|| self.identity(left).zip(self.identity(right))).flatten() {
                        Some(elements) => elements,
                        None => (self.expression(left)?, self.expression(right)?),
                    };
                binary(*operator, left, right).ok_or_else(|| refusal("this operator", expr.span))?
            }
            Kind::Call(call) => self.call(call)?,
            _ => return Err(refusal("this expression", expr.span)),
        })
    }

    fn call(&self, call: &Call) -> Result<String> {
        let (name, distinct) = (call.name.text.as_str(), if call.distinct { "DISTINCT " } else { "" });
        Ok(match (name, call.arguments.as_slice()) {
            ("count", []) => "count(*)".into(),
            ("count", [Expr { kind: Kind::Variable(_), .. }]) if !call.distinct => "count(*)".into(),
            ("count", [only @ Expr { kind: Kind::Variable(_), .. }]) => {
                format!(
                    "count(DISTINCT {})",
                    self.identity(only).ok_or_else(|| refusal("this count", only.span))?
                )
            }
            ("sum", [only]) => format!("coalesce(sum({distinct}{}), 0)", self.expression(only)?),
            ("count" | "avg" | "min" | "max" | "coalesce" | "abs", arguments) => {
                format!("{name}({distinct}{})", self.list(arguments, ", ")?)
            }
            ("tolower" | "lower", arguments) => format!("lower({})", self.list(arguments, ", ")?),
            ("toupper" | "upper", arguments) => format!("upper({})", self.list(arguments, ", ")?),
            (_, [a, b, Expr { kind: Kind::Variable(metric), .. }]) if is_udf(name) => {
                format!("{name}({}, {}, '{metric}')", self.expression(a)?, self.expression(b)?)
            }
            (_, arguments) if is_udf(name) => format!("{}({})", quoted(name), self.list(arguments, ", ")?),
            _ => return Err(refusal("this function", call.name.span)),
        })
    }
}

fn is_udf(name: &str) -> bool {
    mmkg_fusion::udfs().iter().any(|udf| udf.name() == name)
}

fn binary(operator: Binary, left: String, right: String) -> Option<String> {
    Some(match operator {
        Binary::Compare(comparison) => format!("({left} {} {right})", comparison.symbol()),
        Binary::Arithmetic(Arithmetic::Power) | Binary::Text(TextTest::Matches) => return None,
        Binary::Arithmetic(operator) => format!("({left} {} {right})", operator.symbol()),
        Binary::In if right == "[]" => "false".into(),
        Binary::In => format!("({left} IN ({}))", right.strip_prefix('[')?.strip_suffix(']')?),
        Binary::Text(TextTest::Like) => format!("({left} LIKE {right})"),
        Binary::Text(TextTest::ILike) => format!("({left} ILIKE {right})"),
        Binary::Text(TextTest::StartsWith) => format!("starts_with({left}, {right})"),
        Binary::Text(TextTest::EndsWith) => format!("ends_with({left}, {right})"),
        Binary::Text(TextTest::Contains) => format!("(strpos({left}, {right}) > 0)"),
    })
}
