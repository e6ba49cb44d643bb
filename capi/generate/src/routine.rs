//! A family of routines, and its expansion over types and contexts.

use crate::types::{self, Table, Type};

/// Routines that differ only in their type and in whether they take a context.
pub struct Family {
    /// A C prototype in which `#` stands for the type's name and `TYPE` for the type.
    prototype: String,
    /// The Rust function that does the work, in which `TYPE` stands for the type.
    /// Empty if the routine is written in C.
    body: String,
    types: Option<Table>,
    /// The forms that each routine comes in.
    contexts: &'static [Context],
    /// Whether C11 and C++ choose among the routines by the type of an argument.
    pub is_generic: bool,
    pub is_deprecated: bool,
}

/// One exported function.
pub struct Routine {
    pub name: String,
    /// The C type of the result, with `TYPE` still in it.
    pub result: String,
    /// The C type, with `TYPE` still in it, and the name of each parameter.
    pub parameters: Vec<(String, String)>,
    pub body: String,
    pub element: Option<Type>,
    pub context: Context,
}

/// The context that a routine works on.
#[derive(Clone, Copy, PartialEq)]
pub enum Context {
    None,
    Default,
    Given,
}

pub fn family(prototype: impl Into<String>, body: impl Into<String>) -> Family {
    Family {
        prototype: prototype.into(),
        body: body.into(),
        types: None,
        contexts: &[Context::None],
        is_generic: false,
        is_deprecated: false,
    }
}

impl Family {
    pub fn over(self, types: Table) -> Self {
        Self {
            types: Some(types),
            ..self
        }
    }

    /// Gives each routine a `shmem_ctx_` twin.
    pub fn with_context(self) -> Self {
        Self {
            contexts: &[Context::Default, Context::Given],
            ..self
        }
    }

    /// For an old name, which never got a `shmem_ctx_` twin.
    pub fn on_default_context(self) -> Self {
        Self {
            contexts: &[Context::Default],
            ..self
        }
    }

    pub fn generic(self) -> Self {
        Self {
            is_generic: true,
            ..self
        }
    }

    pub fn deprecated(self) -> Self {
        Self {
            is_deprecated: true,
            ..self
        }
    }

    /// The name without a type: `shmem_put` for `shmem_#_put`.
    pub fn generic_name(&self) -> String {
        self.routine(None, Context::None).name.replace("#_", "")
    }

    pub fn routines(&self) -> Vec<Routine> {
        let elements = match self.types {
            Some(table) => types::rows(table).map(Some).collect(),
            None => vec![None],
        };
        let mut routines = Vec::new();
        for &context in self.contexts {
            routines.extend(elements.iter().map(|&e| self.routine(e, context)));
        }
        routines
    }

    fn routine(&self, element: Option<Type>, context: Context) -> Routine {
        let (head, list) = self.prototype.split_once('(').expect("a prototype");
        let (result, mut name) = split_declaration(head);
        let mut parameters: Vec<_> = match list.trim_end_matches(')') {
            "void" => Vec::new(),
            list => list.split(", ").map(split_declaration).collect(),
        };
        if let Some(element) = element {
            name = name.replace('#', element.name);
        }
        if context == Context::Given {
            name = name.replacen('_', "_ctx_", 1);
            parameters.insert(0, ("shmem_ctx_t ".into(), "ctx".into()));
        }
        let body = self.body.clone();
        Routine {
            name,
            result,
            parameters,
            body,
            element,
            context,
        }
    }
}

impl Routine {
    /// Whether Rust cannot express the signature, so that `c/native.c` defines the routine.
    pub fn is_written_in_c(&self) -> bool {
        let by_value = self.result == "TYPE " || self.parameters.iter().any(|p| p.0 == "TYPE ");
        self.body.is_empty() || by_value && self.element.is_some_and(|e| e.name == "longdouble")
    }
}

/// Splits `const int *pes` into `const int *` and `pes`.
fn split_declaration(text: &str) -> (String, String) {
    let (kind, name) = text.split_at(text.rfind([' ', '*']).map_or(0, |at| at + 1));
    (kind.into(), name.into())
}
