//! The tests that `symheap bench` offers, and their names.

#[derive(Clone, Copy, PartialEq)]
pub enum Test {
    Pairs(Operation),
    Collective(Collective),
}

impl Test {
    fn all() -> impl Iterator<Item = Self> {
        let pairs = Operation::ALL.map(Self::Pairs).into_iter();
        pairs.chain(Collective::ALL.map(Self::Collective))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pairs(operation) => operation.name(),
            Self::Collective(collective) => collective.name(),
        }
    }

    pub fn named(name: &str) -> Result<Vec<Self>, String> {
        let is_meant = |test: &Self| match name {
            "all" => true,
            "collectives" => matches!(test, Self::Collective(_)),
            _ => name == test.name(),
        };
        let tests: Vec<_> = Self::all().filter(is_meant).collect();
        if tests.is_empty() {
            let names: Vec<_> = Self::all().map(Self::name).collect();
            let names = names.join(", ");
            return Err(format!(
                "there is no test {name:?}; choose from {names}, collectives, all"
            ));
        }
        Ok(tests)
    }

    /// Those of the sizes that are whole numbers of its elements.
    pub fn sizes(self, sizes: &[usize]) -> Result<Vec<usize>, String> {
        let unit = match self {
            Self::Collective(Collective::Barrier) => return Ok(vec![0]),
            Self::Collective(Collective::Reduce | Collective::Scan) => 8,
            Self::Pairs(operation) if operation.is_atomic() => 8,
            _ => 1,
        };
        let whole: Vec<_> = sizes
            .iter()
            .copied()
            .filter(|size| size % unit == 0)
            .collect();
        if whole.is_empty() {
            let name = self.name();
            return Err(format!(
                "{name} works on 8-byte words; give --sizes a multiple of 8"
            ));
        }
        Ok(whole)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Put,
    Get,
    Send,
    Add,
    FetchAdd,
    CompareSwap,
}

impl Operation {
    pub const ALL: [Self; 6] = [
        Self::Put,
        Self::Get,
        Self::Send,
        Self::Add,
        Self::FetchAdd,
        Self::CompareSwap,
    ];

    pub fn name(self) -> &'static str {
        ["put", "get", "send", "add", "fetch-add", "compare-swap"][self as usize]
    }

    pub fn is_atomic(self) -> bool {
        matches!(self, Self::Add | Self::FetchAdd | Self::CompareSwap)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Collective {
    Barrier,
    Broadcast,
    Reduce,
    Scan,
    Gather,
    Scatter,
    Allgather,
    AllToAll,
}

impl Collective {
    pub const ALL: [Self; 8] = [
        Self::Barrier,
        Self::Broadcast,
        Self::Reduce,
        Self::Scan,
        Self::Gather,
        Self::Scatter,
        Self::Allgather,
        Self::AllToAll,
    ];

    pub fn name(self) -> &'static str {
        [
            "barrier",
            "broadcast",
            "reduce",
            "scan",
            "gather",
            "scatter",
            "allgather",
            "all-to-all",
        ][self as usize]
    }
}
