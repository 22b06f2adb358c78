//! A query as SQL over its tables, for the queries that plain joins can answer.
//!
//! The query has already been bound, so its names are known to be good. Anything whose meaning
//! SQL would change is refused.

use crate::storage::GraphTable;
use crate::syntax::PathSearch;
use itertools::Itertools;

use crate::bind::Output;
use crate::catalog::{Catalog, Extent};
use crate::error::{Error, Result};
use crate::syntax::*;
use crate::value::Value;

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
    catalog: &'a Catalog,
    parameters: &'a [&'a Value],
    /// Each variable, its alias in SQL and its table.
    sources: Vec<(&'a str, String, &'a GraphTable)>,
    conditions: Vec<String>,
}

pub(crate) fn translate(
    catalog: &Catalog,
    statement: &Statement,
    parameters: &[&Value],
    outputs: &[Output],
) -> Result<String> {
    let mut translator = Translator { catalog, parameters, sources: vec![], conditions: vec![] };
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
    fn column(&self, variable: &str, name: &str, span: Span) -> Result<String> {
        let found = self.sources.iter().find(|it| it.0 == variable).and_then(|(_, alias, table)| {
            Some(format!("{alias}.{}", quoted(table.data.fields()[table.data.column(name)?].name())))
        });
        found.ok_or_else(|| refusal("this property", span))
    }

    /// Adds an element's table, and gives the place of its one label or type if it is new.
    fn source(
        &mut self,
        element: &'a Element,
        known: &[Extent],
        only: impl Fn(usize) -> &'a Option<crate::Condition>,
    ) -> Result<Option<usize>> {
        let (variable, span) = (element.variable.text.as_str(), element.variable.span);
        let seen = self.sources.iter().find(|it| it.0 == variable).map(|it| it.2.number);
        let place = match (&element.labels, seen) {
            (labels, Some(_)) if *labels == Labels::EVERY => None,
            (Labels::Name(one), _) => Some(self.catalog.find("label", known, std::slice::from_ref(one))?[0])
                .filter(|&at| seen.is_none_or(|table| table == known[at].table)),
            _ => return Err(refusal("an element without exactly one label or type", span)),
        };
        match (place, seen) {
            (None, _) if element.labels != Labels::EVERY => {
                return Err(refusal("a variable with two labels", span));
            }
            (Some(at), None) => {
                let alias =
                    if is_hidden(variable) { format!("_{}", self.sources.len()) } else { variable.into() };
                self.sources.push((variable, quoted(&alias), &self.catalog.tables[known[at].table]));
            }
            _ => {}
        }
        if let Some((column, values)) = place.and_then(|at| only(at).as_ref()) {
            let values: Vec<_> =
                values.iter().map(|value| literal(&Value::Text(value.clone()), span)).try_collect()?;
            self.conditions.push(format!(
                "{} IN ({})",
                self.column(variable, column, span)?,
                values.join(", ")
            ));
        }
        Ok(place)
    }

    fn matching(&mut self, clause: &'a Match) -> Result<()> {
        let (catalog, mut edge_tables) = (self.catalog, vec![]);
        for pattern in &clause.patterns {
            for node in &pattern.nodes {
                self.source(node, &catalog.labels, |at| &catalog.schema.labels[at].only)?;
            }
            for (edge, ends) in pattern.edges.iter().zip(pattern.nodes.windows(2)) {
                let (variable, span) = (&edge.element.variable.text, edge.element.variable.span);
                if edge.length.is_some()
                    || edge.direction == Direction::Either
                    || pattern.search != PathSearch::Every
                {
                    return Err(refusal("an undirected or variable-length edge", span));
                }
                let at =
                    self.source(&edge.element, &catalog.types, |at| &catalog.schema.relationships[at].only)?;
                let at = at.ok_or_else(|| refusal("an edge that is used again", span))?;
                if edge_tables.contains(&catalog.types[at].table) {
                    return Err(refusal(
                        "two edges of one table in a MATCH, since SQL cannot keep them distinct",
                        span,
                    ));
                }
                edge_tables.push(catalog.types[at].table);
                let ends = if edge.direction == Direction::Right {
                    [&ends[0], &ends[1]]
                } else {
                    [&ends[1], &ends[0]]
                };
                let described = &catalog.schema.relationships[at];
                for ((end, column), label) in ends.into_iter().zip(&described.columns).zip(&described.labels)
                {
                    let table = self
                        .sources
                        .iter()
                        .find(|it| it.0 == end.variable.text)
                        .map(|it| it.2)
                        .ok_or_else(|| refusal("this node", span))?;
                    let named = label.clone().map(|text| Name { text, span });
                    let id = table.id_column.filter(|_| {
                        catalog.nodes(named.as_slice()).is_ok_and(|set| set.tables().contains(&table.number))
                    });
                    self.conditions.push(match id {
                        Some(id) => format!(
                            "{} = {}",
                            self.column(&end.variable.text, table.data.fields()[id].name(), span)?,
                            self.column(variable, column, span)?
                        ),
                        None => "false".into(),
                    });
                }
            }
        }
        for element in clause
            .patterns
            .iter()
            .flat_map(|it| it.nodes.iter().chain(it.edges.iter().map(|edge| &edge.element)))
        {
            for (key, value) in &element.properties {
                self.conditions.push(format!(
                    "{} = {}",
                    self.column(&element.variable.text, &key.text, key.span)?,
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
        let count =
            |expr: &Option<Expr>| expr.iter().map(|it| self.expression(it)).collect::<Result<Vec<_>>>();
        let sections = [
            (if projection.distinct { "SELECT DISTINCT" } else { "SELECT" }, items, ", "),
            (
                "FROM",
                self.sources
                    .iter()
                    .map(|(_, alias, table)| format!("{} AS {alias}", quoted(&table.name.to_lowercase())))
                    .collect(),
                ", ",
            ),
            ("WHERE", self.conditions.clone(), " AND "),
            ("GROUP BY", groups, ", "),
            ("ORDER BY", order.collect::<Result<_>>()?, ", "),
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
                Kind::Variable(variable) => self.column(variable, &name.text, name.span)?,
                _ => return Err(refusal("this property", name.span)),
            },
            Kind::Not(operand) => format!("(NOT {})", self.expression(operand)?),
            Kind::IsNull(operand) => format!("({} IS NULL)", self.expression(operand)?),
            Kind::Logic(Logic::And, operands) => format!("({})", self.list(operands, " AND ")?),
            Kind::Logic(Logic::Or, operands) => format!("({})", self.list(operands, " OR ")?),
            Kind::Binary(operator, left, right) => {
                binary(*operator, self.expression(left)?, self.expression(right)?)
                    .ok_or_else(|| refusal("this operator", expr.span))?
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
