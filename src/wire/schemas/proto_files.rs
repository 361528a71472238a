//! Compiling `.proto` files, as leniently as Confluent's tools do.
//!
//! Unlike `protoc`, those take options that are declared nowhere, and imports that do not exist. So
//! each file is first cut down to what decoding needs, and only that must compile.

use std::collections::{BTreeSet, HashMap};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use prost_reflect::prost::Message;
use prost_reflect::prost_types::field_descriptor_proto::Type;
use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, EnumOptions, FileDescriptorProto, MessageOptions,
};
use prost_reflect::{FileDescriptor, MessageDescriptor};
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};

use super::known_imports;
use crate::base::wording::{quote, suggestion};

/// No import has this name.
const ROOT: &str = "(schema)";

/// A message with those inside it, in the places by which a framed value names them.
#[derive(Debug)]
pub struct IndexedMessage {
    pub descriptor: MessageDescriptor,
    pub nested: Vec<Self>,
}

/// Each file by the path under which it is imported.
struct ProtoFiles(HashMap<String, FileDescriptorProto>);

impl FileResolver for ProtoFiles {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        match (self.0.get(name), known_imports::source(name)) {
            (Some(file), _) => Ok(File::from_file_descriptor_proto(file.clone())),
            (None, Some(text)) => File::from_source(name, &text),
            (None, None) => Err(protox::Error::file_not_found(name)),
        }
    }
}

pub fn is_built_in(path: &str) -> bool {
    known_imports::source(path).is_some() || GoogleFileResolver::new().open_file(path).is_ok()
}

/// Confluent's registry gives `.proto` text, and Apicurio's a descriptor in base64.
fn parse(name: &str, text: &str) -> Result<FileDescriptorProto, String> {
    const EDITIONS: &str = "it is written in one of Protobuf's editions, which are not read; \
                            write it with syntax = \"proto3\" or \"proto2\"";
    let Ok(bytes) = BASE64_STANDARD.decode(text) else {
        let is_edition = |line: &str| line.split('=').next().map(str::trim) == Some("edition");
        return match File::from_source(name, text) {
            Ok(file) => Ok(file.file_descriptor_proto().clone()),
            Err(_) if text.lines().any(is_edition) => Err(EDITIONS.to_owned()),
            Err(error) => Err(explain(error)),
        };
    };
    let file = FileDescriptorProto::decode(&*bytes).map_err(|error| error.to_string())?;
    match file.syntax() {
        "editions" => Err(EDITIONS.to_owned()),
        _ => Ok(FileDescriptorProto { name: Some(name.to_owned()), ..file }),
    }
}

/// The paths that a `.proto` file imports.
pub fn imports(text: &str) -> Result<Vec<String>, String> {
    Ok(parse(ROOT, text)?.dependency)
}

/// Only the debug form has the line.
fn explain(error: protox::Error) -> String {
    format!("{error:?}").replace(&format!("{ROOT}:"), "line ")
}

pub struct ProtoSchema {
    file: FileDescriptor,
    /// The full names of the messages that the parser made for a `map<>` or a group.
    undeclared: BTreeSet<String>,
}

impl ProtoSchema {
    pub fn compile(text: &str, references: &[(String, String)]) -> Result<Self, String> {
        let texts = references.iter().map(|(name, text)| (name.as_str(), text.as_str()));
        let exists = |path: &str| texts.clone().any(|(name, _)| name == path) || is_built_in(path);
        let (mut files, mut missing, mut undeclared) =
            (HashMap::new(), BTreeSet::new(), BTreeSet::new());
        for (name, text) in texts.clone().chain([(ROOT, text)]) {
            let mut file = parse(name, text)?;
            // Every message of a descriptor counts as declared.
            if BASE64_STANDARD.decode(text).is_err() {
                add_undeclared(file.package(), &file.message_type, &mut undeclared);
            }
            missing.extend(file.dependency.iter().filter(|path| !exists(path)).cloned());
            cut_down(&mut file, |path| !missing.contains(path));
            files.insert(name.to_owned(), file);
        }
        let mut resolver = ChainFileResolver::new();
        resolver.add(GoogleFileResolver::new());
        resolver.add(ProtoFiles(files));
        let mut compiler = protox::Compiler::with_file_resolver(resolver);
        let compiled = compiler.open_file(ROOT).map_err(|error| {
            let missing = missing.iter().map(|path| format!("{} is not found; ", quote(path)));
            String::from_iter(missing) + &explain(error)
        })?;
        let mut file = compiled.descriptor_pool().get_file_by_name(ROOT).ok_or("it is empty")?;
        // A subject may stand for a shared file, by having nothing but a public import of it.
        while let Some(shared) =
            file.clone().public_dependencies().next().filter(|_| file.messages().len() == 0)
        {
            file = shared;
        }
        Ok(Self { file, undeclared })
    }

    /// The file's package may be left out of the name.
    pub fn message_named(&self, name: &str) -> Result<MessageDescriptor, String> {
        let (file, name) = (&self.file, name.trim().trim_start_matches('.'));
        let names = [format!("{}.{name}", file.package_name()), name.to_owned()];
        names.iter().find_map(|name| file.parent_pool().get_message_by_name(name)).ok_or_else(
            || {
                let known =
                    Vec::from_iter(file.messages().map(|message| message.name().to_owned()));
                let remedy =
                    suggestion(name, &known).unwrap_or(format!("; it has {}", known.join(", ")));
                format!("it has no message {}{remedy}", quote(name))
            },
        )
    }

    /// Confluent's tools count the messages that a schema declares, and no others.
    pub fn indexed_messages(&self) -> Vec<IndexedMessage> {
        self.index(self.file.messages().collect())
    }

    fn index(&self, mut messages: Vec<MessageDescriptor>) -> Vec<IndexedMessage> {
        messages.retain(|message| !self.undeclared.contains(message.full_name()));
        let with_nested = |descriptor: MessageDescriptor| IndexedMessage {
            nested: self.index(descriptor.child_messages().collect()),
            descriptor,
        };
        messages.into_iter().map(with_nested).collect()
    }
}

/// `messages` are fresh from the parser, which leaves an option that was written uninterpreted.
fn add_undeclared(scope: &str, messages: &[DescriptorProto], all: &mut BTreeSet<String>) {
    for message in messages {
        let scope = format!("{scope}.{}", message.name());
        let scope = scope.trim_start_matches('.');
        let entries = message
            .nested_type
            .iter()
            .filter(|nested| nested.options.as_ref().is_some_and(|options| options.map_entry()));
        let groups = message.field.iter().filter(|field| field.r#type == Some(Type::Group as i32));
        let names = entries.map(DescriptorProto::name).chain(groups.map(|one| one.type_name()));
        all.extend(names.map(|name| format!("{scope}.{name}")));
        add_undeclared(scope, &message.nested_type, all);
    }
}

/// Of the imports, it keeps each that `exists`, once.
fn cut_down(file: &mut FileDescriptorProto, exists: impl Fn(&str) -> bool) {
    let public = std::mem::take(&mut file.public_dependency);
    for (place, path) in (0..).zip(std::mem::take(&mut file.dependency)) {
        if exists(&path) && !file.dependency.contains(&path) {
            let new_place = file.dependency.len() as i32;
            file.public_dependency.extend(public.contains(&place).then_some(new_place));
            file.dependency.push(path);
        }
    }
    file.options = None;
    file.weak_dependency.clear();
    file.service.clear();
    file.extension.clear();
    file.message_type.iter_mut().for_each(cut_down_message);
    file.enum_type.iter_mut().for_each(cut_down_enum);
}

fn cut_down_message(message: &mut DescriptorProto) {
    let is_map_entry = message.options.take().is_some_and(|options| {
        let mut written = options.uninterpreted_option.iter();
        options.map_entry()
            || written.any(|option| {
                let is_it = matches!(&option.name[..], [name] if name.name_part == "map_entry");
                is_it && option.identifier_value() == "true"
            })
    });
    message.options =
        is_map_entry.then(|| MessageOptions { map_entry: Some(true), ..Default::default() });
    message.field.iter_mut().for_each(|field| field.options = None);
    message.extension.clear();
    message.extension_range.clear();
    message.oneof_decl.iter_mut().for_each(|oneof| oneof.options = None);
    message.nested_type.iter_mut().for_each(cut_down_message);
    message.enum_type.iter_mut().for_each(cut_down_enum);
}

fn cut_down_enum(names: &mut EnumDescriptorProto) {
    names.options = Some(EnumOptions { allow_alias: Some(true), ..Default::default() });
    names.value.iter_mut().for_each(|value| value.options = None);
}
