//! The value history and the convenience variables.

use crate::ast::History;
use crate::{Error, Result, Value};
use std::collections::BTreeMap;

/// The value history and the convenience variables.
#[derive(Default)]
pub struct Store {
    history: Vec<Value>,
    variables: BTreeMap<String, Value>,
}

impl Store {
    /// Adds a value that was [`Value::fetched`] and returns its number.
    pub fn record(&mut self, value: Value) -> usize {
        self.history.push(value.read_only());
        self.history.len()
    }

    /// Sets `$name`.
    pub fn set(&mut self, name: &str, value: Value) {
        self.variables.insert(name.into(), value);
    }

    pub fn variables(&self) -> Vec<(String, Value)> {
        self.variables.iter().map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// `$name`, which is void until it is set.
    pub fn get(&self, name: &str) -> Value {
        self.variables.get(name).cloned().unwrap_or_else(Value::void)
    }

    pub(crate) fn recall(&self, which: History) -> Result<Value> {
        match which {
            History::Back(0 | 1) if self.history.is_empty() => Ok(Value::void()),
            History::Numbered(0) => self.recall(History::Back(0)),
            History::Back(count) => (self.history.iter().rev().nth(count).cloned())
                .ok_or_else(|| Error::Invalid(format!("History does not go back to $${count}."))),
            History::Numbered(number) => (self.history.get(number - 1).cloned())
                .ok_or_else(|| Error::Invalid(format!("History has not yet reached ${number}."))),
        }
    }
}
