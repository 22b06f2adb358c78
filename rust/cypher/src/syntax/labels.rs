//! Label expressions: `:A:B`, `:A|B`, `:A&!(B|C)` and `:%`.

use itertools::Itertools;

use super::Labels;
use super::cursor::Parser;
use crate::error::{Error, Result, refuse};

const MAX_LABELS: usize = 1000;

fn joined(operands: Vec<Labels>, join: fn(Vec<Labels>) -> Labels) -> Labels {
    operands.into_iter().exactly_one().unwrap_or_else(|several| join(several.collect()))
}

impl Parser<'_> {
    pub fn labels(&mut self) -> Result<Labels> {
        let (first, mut operands) = (self.span(), vec![]);
        while self.eat(":") {
            operands.push(self.any_label()?);
        }
        if operands.len() > 1 && operands.iter().any(|it| matches!(it, Labels::Any(_))) {
            refuse!(at first, "labels cannot mix `|` with `:`; write & and brackets, as in :A&(B|C)");
        }
        let labels = joined(operands, Labels::All);
        if labels.names().len() > MAX_LABELS {
            return Err(
                Error::limit(format!("an expression names more than {MAX_LABELS} labels or types")).at(first)
            );
        }
        Ok(labels)
    }

    fn any_label(&mut self) -> Result<Labels> {
        let mut operands = vec![self.all_labels()?];
        // No body of a comprehension is a bare name and then `|` or `&`.
        let goes_on = |parser: &Self| {
            parser.is_name(parser.at + 1)
                && ["|", "&"].iter().any(|next| parser.reads(parser.at + 2, &[next]))
        };
        while (!self.bar_ends_labels || goes_on(self)) && self.eat("|") {
            self.eat(":");
            operands.push(self.all_labels()?);
        }
        Ok(joined(operands, Labels::Any))
    }

    fn all_labels(&mut self) -> Result<Labels> {
        let mut operands = vec![self.label()?];
        while self.eat("&") {
            operands.push(self.label()?);
        }
        Ok(joined(operands, Labels::All))
    }

    fn label(&mut self) -> Result<Labels> {
        Ok(match () {
            () if self.eat("!") => Labels::Not(Box::new(self.nested(Self::label)?)),
            () if self.eat("%") => Labels::EVERY,
            () if self.sees("(") => self.bracketed(false, |parser| {
                let inner = parser.nested(Self::any_label)?;
                parser.expect(")").map(|()| inner)
            })?,
            () => Labels::Name(self.name("a label or type")?),
        })
    }
}
