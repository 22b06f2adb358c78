//! The CALL clause: a subquery or a procedure.

use super::cursor::Parser;
use super::{Call, CallSubquery, Clause, Procedure, Scope};
use crate::error::{Result, refuse};

impl Parser<'_> {
    pub fn call_clause(&mut self) -> Result<Clause> {
        let (first, optional) = (self.span(), self.eat("OPTIONAL"));
        self.expect("CALL")?;
        let scope = match () {
            () if self.sees("{") => Scope::LeadingWith,
            () if self.eat_all(&["(", "*", ")"]) => Scope::All,
            () if self.eat("(") => Scope::Only(self.until(")", Self::variable)?),
            () if optional => return Err(self.expected("a subquery in `{ }`")),
            () => return Ok(Clause::Procedure(Box::new(self.procedure()?))),
        };
        self.expect("{")?;
        let query = self.nested(|parser| parser.query(true))?;
        self.expect("}")?;
        if self.sees("IN") {
            refuse!(at self.span(), "IN TRANSACTIONS is for writes, and queries are read-only; leave it out");
        }
        Ok(Clause::Subquery(CallSubquery { optional, scope, query, span: self.since(first) }))
    }

    fn procedure(&mut self) -> Result<Procedure> {
        let name = self.dotted_name("a procedure, or a subquery in `{ }`")?;
        let arguments = if self.eat("(") { self.until(")", Self::expression)? } else { vec![] };
        let column = |parser: &mut Self| {
            let column = parser.variable()?;
            Ok((column.clone(), if parser.eat("AS") { parser.variable()? } else { column }))
        };
        let yields = if self.eat("YIELD") && !self.eat("*") { self.separated(column)? } else { vec![] };
        Ok(Procedure {
            call: Call { name, distinct: false, arguments },
            yields,
            filter: self.after("WHERE")?,
        })
    }
}
