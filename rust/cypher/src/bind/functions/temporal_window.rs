//! `temporal_window(n, seconds=s)`, or with `before=` and `after=`: the nodes near `n` in time.

use crate::expressions::temporal_window;

use super::timed::{option, seconds, timed_tables};
use super::{Function, check_count};
use crate::bind::{Binder, Typed};
use crate::error::{Result, refuse};
use crate::syntax::Call;
use crate::value::{Kinds, Type};

const NAME: &str = "temporal_window";
/// A media graph's regions have times, but are parts of pictures and not media of their own.
const REGION_LABEL: &str = "Region";
/// Each option, and the sides (before, after) that it sets.
const OPTIONS: [(&str, &[usize]); 3] = [("seconds", &[0, 1]), ("before", &[0]), ("after", &[1])];

pub(super) const FUNCTIONS: &[Function] = &[Function::custom(NAME, bind)];

fn bind(binder: &mut Binder, call: &Call) -> Result<Typed> {
    check_count(call, 2, 3)?;
    let node = binder.expression(&call.arguments[0])?;
    let node = binder.as_element(node, Kinds::NODE, NAME, call.arguments[0].span)?;
    let timed = timed_tables(binder, &node.tables(), NAME, call.arguments[0].span)?;
    let mut sides = [None, None];
    for argument in &call.arguments[1..] {
        let (at, value) = option(argument, &OPTIONS.map(|it| it.0))?;
        let value = seconds(binder, value, NAME)?;
        if OPTIONS[at].1.iter().any(|&side| sides[side].replace(value.clone()).is_some()) {
            refuse!(at argument.span, "give seconds= alone, or before= and after= once each");
        }
    }
    let ty = Type::list(Type::Node(timed.iter().map(|table| table.number).collect()));
    let parts = [node.clone()].into_iter().chain(sides.iter().flatten().cloned()).collect();
    let ([before, after], guard) =
        (sides.map(|side| side.map(|it| it.expr)), binder.context.run.guard.clone());
    let regions = binder.context.catalog.with_label(REGION_LABEL);
    let window = |_, _| temporal_window(timed, regions, guard, node.expr, before, after);
    Ok(Typed { is_costly: true, ..Typed::derived(parts, ty.clone(), ty.arrow(), window)? })
}
