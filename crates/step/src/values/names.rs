//! What names mean in a frame: source variables, built-ins, parameters, registers, and memory.

use std::sync::{Arc, LazyLock};

use ocannl_debug_layer::driver::model;
use ocannl_debug_layer::driver::model::Buffer;
use ocannl_debug_layer::tensor::element_of;
use ocannl_debug_ptx::{self as ptx, Base, PointerUse, Register, Space};
use ocannl_debug_sys::host::short_name;
use ocannl_debug_trace::op::{Element, Subject};

use super::{Context, Member, Shape, Type, Value};
use crate::Result;
use crate::code::Text;
use crate::code::dwarf::Variable;
use crate::protocol::Group;

/// CUDA's names, with those that PTX has for the same.
const BUILT_INS: [(&str, &str); 7] = [
    ("threadIdx", "%tid"),
    ("blockIdx", "%ctaid"),
    ("blockDim", "%ntid"),
    ("gridDim", "%nctaid"),
    ("warpSize", "WARP_SZ"),
    ("$warp", "%warpid"),
    ("$lane", "%laneid"),
];

fn dim3(values: [u32; 3]) -> Value {
    static DIM3: LazyLock<Arc<Type>> = LazyLock::new(|| {
        let member = |(name, offset): (&str, u64)| Member {
            name: name.into(),
            offset,
            ty: Type::number(Element::U32),
            bits: None,
        };
        Type::new(
            "dim3",
            12,
            Shape::Struct([("x", 0), ("y", 4), ("z", 8)].map(member).into()),
        )
    });
    Value::of_bits(
        DIM3.clone(),
        values
            .iter()
            .rfold(0, |bits, &it| bits << 32 | u128::from(it)),
    )
}

/// PTX often declares a type by its size alone.
fn type_of(ty: ptx::Type) -> Arc<Type> {
    match element_of(ty).filter(|_| ty.is_float() || ty.is_signed()) {
        _ if ty == ptx::Type::Pred => Type::bool(),
        Some(element) if element.size() as u32 == ty.bytes() => Type::number(element),
        _ => Type::untyped(ty.bytes().min(8).into()),
    }
}

fn filling(ty: Arc<Type>, bytes: u64) -> Arc<Type> {
    let count = bytes / ty.size.max(1);
    Type::array(ty, count)
}

impl<'a> Context<'_, 'a> {
    /// The frame's source variables, innermost first.
    fn variables(&self) -> impl Iterator<Item = (&'a Text, &'a Variable)> {
        let text = (self.calls.last()).map(|it| &*self.code.texts[&it.routine.text]);
        let address = self
            .calls
            .last()
            .map_or(0, |it| self.code.ops[it.op].address);
        let mut calls = 0;
        let scopes = text
            .iter()
            .flat_map(|it| it.dwarf.scopes_at(address))
            .filter(|scope| {
                calls += usize::from(scope.call.is_some());
                calls == self.inlining + 1
            });
        let variables = Vec::from_iter(scopes)
            .into_iter()
            .rev()
            .flat_map(|it| &it.variables);
        variables.filter_map(move |it| Some((text?, it)))
    }

    fn globals(&self) -> impl Iterator<Item = (&'a Text, &'a Variable)> {
        (self.code.texts.values())
            .flat_map(|text| text.dwarf.globals.iter().map(move |it| (&**text, it)))
    }

    pub(super) fn look_up(&self, name: &str) -> Result<Value> {
        if let Some(value) = self.built_in(name) {
            return Ok(value);
        }
        let locate = |(text, variable)| {
            self.locate(text, variable)
                .map_err(|why| format!("`{name}` has no value: {why}"))
        };
        let own = self.variables().find(|it| it.1.name == name).map(locate);
        // An argument outlasts its thread, and Numba's clearing of it.
        let is_gone = |it: &Result<Value>| {
            it.as_ref()
                .map_or(true, |it| matches!(self.strided(it), Some(Err(_))))
        };
        let argument = self
            .arguments
            .iter()
            .find(|it| it.0 == name)
            .filter(|_| own.iter().all(is_gone));
        let member = || {
            let (text, this) = self.variables().find(|it| it.1.name == "this")?;
            self.member(self.locate(text, this).ok()?, name)
                .ok()
                .map(Ok)
        };
        let global = || self.globals().find(|it| it.1.name == name).map(locate);
        if let Some(found) = argument
            .map(|it| Ok(it.1.clone()))
            .or(own)
            .or_else(member)
            .or_else(global)
        {
            return found;
        }
        let enumerator = || {
            let mut all = self
                .code
                .texts
                .values()
                .flat_map(|it| &it.dwarf.enumerators);
            all.find(|it| it.0 == name)
                .map(|it| Value::integer(Element::I32, it.1))
        };
        let in_memory = || {
            self.declared()
                .into_iter()
                .find(|it| it.0 == name)
                .map(|it| it.1)
        };
        // gdb starts a register's name with a dollar.
        let found = (self
            .register(name)
            .or_else(|| self.register(&name.replacen('$', "%", 1))))
        .or_else(enumerator)
        .or_else(|| self.parameter(name))
        .or_else(in_memory)
        .or_else(|| self.buffer_named(name));
        found.ok_or_else(|| match (self.calls.is_empty(), self.code.has_names()) {
            (true, _) => format!("nothing is called `{name}` here, as the thread has exited"),
            (_, true) => format!("nothing is called `{name}` in this scope"),
            _ => format!("nothing is called `{name}`: the kernel has no names for its variables, and its parameters are arg0, arg1 and so on"),
        })
    }

    fn built_in(&self, name: &str) -> Option<Value> {
        let (launch, thread) = (self.run.launch, self.thread);
        let int = |value: u32| Value::integer(Element::I32, value.into());
        Some(
            match BUILT_INS
                .iter()
                .position(|it| it.0 == name || it.1 == name)?
            {
                0 => dim3(launch.thread(thread.number)),
                1 => dim3(launch.block_at(thread.block)),
                2 => dim3(launch.block),
                3 => dim3(launch.grid),
                4 => int(32),
                5 => int(thread.number / 32),
                _ => int(thread.number % 32),
            },
        )
    }

    pub(super) fn register(&self, name: &str) -> Option<Value> {
        let mut registers = self.calls.last()?.routine.registers.iter();
        self.register_value(registers.find(|it| it.name == name)?)
    }

    fn register_value(&self, register: &Register) -> Option<Value> {
        let bits = self
            .stepper
            .register(self.thread, self.calls.split_last()?.1, register.reg)?;
        let bits = if register.ty == ptx::Type::Pred {
            bits & 1
        } else {
            bits
        };
        Some(Value::of_bits(type_of(register.ty), bits.into()))
    }

    /// The generic address of a symbol of the PTX. A local one is found by the start of its name too.
    pub(super) fn address_of(&self, symbol: &str) -> Option<u64> {
        let local = || {
            let (call, inner) = self.calls.split_last()?;
            let locals = || call.routine.locals.iter();
            let exact = locals().find(|it| it.0 == symbol);
            let (_, offset) = exact.or_else(|| {
                locals().find(|it| symbol == "__local_depot" && it.0.starts_with(symbol))
            })?;
            let frame = call
                .routine
                .frame
                .map_or(Some(0), |it| self.stepper.register(self.thread, inner, it))?;
            Some(Space::Local.generic(frame.wrapping_add(*offset)))
        };
        let parameter = || {
            let found = self
                .run
                .kernel()
                .params
                .iter()
                .find(|it| it.name == symbol)?;
            Some(Space::Param.generic(found.offset.into()))
        };
        let shared = || {
            let mut all = self.code.listing.shared_variables().into_iter();
            all.find(|it| it.name == symbol)
                .map(|it| Space::Shared.generic(it.offset))
        };
        let global = || {
            let mut all = self.run.program.module().globals().iter();
            Some(self.run.program.addresses()[all.position(|it| it.name == symbol)?])
        };
        local().or_else(parameter).or_else(shared).or_else(global)
    }

    /// A parameter as `arg0`, or by its name in the PTX.
    fn parameter(&self, name: &str) -> Option<Value> {
        let params = &self.run.kernel().params;
        let index = name.strip_prefix("arg").and_then(|it| it.parse().ok());
        let param = params.get(index.or_else(|| params.iter().position(|it| it.name == name))?)?;
        let mut value = Value::at(type_of(param.ty), Space::Param.generic(param.offset.into()));
        let (word, used) = (
            self.bits(&value, 8).unwrap_or(0) as u64,
            self.code.usage.at(param.offset),
        );
        if param.size > param.ty.bytes() {
            value.ty = filling(Type::untyped(param.align.min(8).into()), param.size.into());
        } else if param.size == 8 && self.run.memory.region(word).is_some() {
            let buffer = model().buffers.holding(word).copied();
            value.ty = Type::pointer(self.entry_type(buffer.as_ref(), used));
        }
        Some(value)
    }

    /// What the program declared a buffer to hold, or else what the kernel accesses it as.
    fn entry_type(&self, buffer: Option<&Buffer>, used: Option<&PointerUse>) -> Arc<Type> {
        let declared = buffer.and_then(|it| Some(model().layout(it.new.buffer)?.element));
        let width = used
            .and_then(|it| it.width)
            .filter(|&it| it <= 8)
            .unwrap_or(4);
        match (declared, used.and_then(|it| it.element)) {
            (Some(element), _) => Type::number(element),
            (_, Some(ty)) => type_of(ty),
            _ => Type::untyped(width.into()),
        }
    }

    pub(super) fn buffer_name(buffer: &Buffer) -> String {
        Subject::Buffer(buffer.new.buffer)
            .text(&*model())
            .to_string()
    }

    fn buffer_named(&self, name: &str) -> Option<Value> {
        let live = {
            let buffers = &model().buffers;
            Vec::from_iter(buffers.live().chain(buffers.live_parts()).copied())
        };
        let is_it = |it: &&Buffer| {
            Self::buffer_name(it) == name
                || (self.run.is_real() && it.new.buffer.to_string() == name)
        };
        let buffer = live.iter().filter(is_it).max_by_key(|it| it.new.buffer)?;
        let mut words = self.run.words().zip((0..).step_by(8));
        let offset = words
            .find(|(word, _)| buffer.range().contains(word))
            .map(|it| it.1);
        let entry = self.entry_type(Some(buffer), offset.and_then(|it| self.code.usage.at(it)));
        let shape = model()
            .layout(buffer.new.buffer)
            .map(|it| it.shape.to_vec());
        let ty = match shape {
            Some(shape) => shape
                .iter()
                .rfold(entry, |of, &count| Type::array(of, count as u64)),
            None => filling(entry, buffer.new.bytes),
        };
        Some(Value::at(ty, buffer.start))
    }

    /// The variables that the PTX declares in shared and global memory, and the two spaces as bytes.
    fn declared(&self) -> Vec<(String, Value)> {
        let (listing, dynamic) = (&self.code.listing, self.run.launch.dynamic_shared);
        let mut all = Vec::new();
        for (index, variable) in listing.shared_variables().iter().enumerate() {
            let is_its = |op: &&ptx::ir::Op| {
                listing
                    .bases(op.instruction, Space::Shared)
                    .any(|it| it == Base::Shared(index))
            };
            let access = listing
                .ops()
                .iter()
                .filter(is_its)
                .find_map(|it| it.action.access());
            let entry = access.map_or_else(|| Type::untyped(4), |it| type_of(it.ty));
            let bytes = listing.shared_range(variable, dynamic);
            let value = Value::at(
                filling(entry, bytes.end - bytes.start),
                Space::Shared.generic(bytes.start),
            );
            all.push((short_name(&variable.name), value));
        }
        for (global, &address) in self
            .run
            .program
            .module()
            .globals()
            .iter()
            .zip(self.run.program.addresses())
        {
            let ty = match global.size == u64::from(global.ty.bytes()) {
                true => type_of(global.ty),
                false if global.ty.bytes() > 1 => filling(type_of(global.ty), global.size),
                false => filling(Type::untyped(global.align.min(4).into()), global.size),
            };
            all.push((short_name(&global.name), Value::at(ty, address)));
        }
        for (name, space) in [("$shared", Space::Shared), ("$local", Space::Local)] {
            let bytes = self.bytes_from(space.generic(0)).unwrap_or(0);
            all.push((
                name.into(),
                Value::at(filling(Type::number(Element::U8), bytes), space.generic(0)),
            ));
        }
        all
    }

    /// How many bytes there are from a generic address to the end of its buffer or space.
    pub(super) fn bytes_from(&self, address: u64) -> Option<u64> {
        let (listing, (space, within)) = (&self.code.listing, Space::split(address));
        let end = match space {
            Space::Shared => listing.shared_bytes(self.run.launch.dynamic_shared),
            Space::Local => listing.stack_bytes(),
            Space::Param => self.run.launch.params.len() as u64,
            Space::Global | Space::Const => model().buffers.holding(address)?.end(),
        };
        end.checked_sub(within)
    }

    /// For a pointer into a buffer or into shared memory, all from there to the end.
    pub(super) fn elements_at(&self, value: &Value) -> Option<Value> {
        matches!(value.ty.shape, Shape::Pointer { .. }).then_some(())?;
        let (to, address) = self.target(value).ok()?;
        let bytes = self
            .bytes_from(address)
            .filter(|&it| it >= to.size && to.size > 0)?;
        (Space::split(address).0 != Space::Local).then(|| Value::at(filling(to, bytes), address))
    }

    /// The names in one of the lists that a debugger shows.
    pub fn names(&self, group: Group) -> Vec<String> {
        let own = |is_argument: bool| {
            // The names that start with a dollar are a compiler's temporaries.
            let variables = self
                .variables()
                .filter(move |it| it.1.is_argument == is_argument);
            variables
                .map(|it| it.1.name.clone())
                .filter(|it| !it.starts_with('$'))
        };
        let mut names = match group {
            Group::Arguments if !self.code.has_names() => {
                Vec::from_iter((0..self.run.kernel().params.len()).map(|it| format!("arg{it}")))
            }
            Group::Arguments => own(true).collect(),
            Group::Locals => own(false).collect(),
            Group::Lanes => own(false).chain(own(true)).collect(),
            Group::BuiltIns => BUILT_INS.map(|it| it.0.into()).into(),
            Group::Registers => {
                let registers = self
                    .calls
                    .last()
                    .into_iter()
                    .flat_map(|it| &it.routine.registers);
                registers.map(|it| it.name.clone()).collect()
            }
            Group::Memory => {
                let given = self
                    .run
                    .words()
                    .filter_map(|it| model().buffers.holding(it).copied());
                let declared = self
                    .declared()
                    .into_iter()
                    .filter(|it| it.1.ty.size > 0)
                    .map(|it| it.0);
                let is_users = |it: &String| {
                    !it.starts_with(['%', '$']) || ["$shared", "$local"].contains(&&**it)
                };
                given
                    .map(|it| Self::buffer_name(&it))
                    .chain(declared.filter(is_users))
                    .collect()
            }
        };
        let mut seen = rustc_hash::FxHashSet::default();
        names.retain(|it| seen.insert(it.clone()));
        names
    }
}
