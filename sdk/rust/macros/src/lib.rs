//! The attributes and derives of `pintle-sdk`, which re-exports and documents them.

use proc_macro::TokenStream;
use quote::quote;
use syn::{DeriveInput, Expr, FnArg, ItemFn, LitStr, Token, Type, parse::Parse, parse_macro_input};

#[proc_macro_attribute]
pub fn predicate(arguments: TokenStream, function: TokenStream) -> TokenStream {
    export(arguments, function, quote!(predicate), quote!(export_predicate), 1)
}

#[proc_macro_attribute]
pub fn controller(arguments: TokenStream, function: TokenStream) -> TokenStream {
    export(arguments, function, quote!(controller), quote!(export_controller), 0)
}

/// Keeps the function as it is, and beside it makes a component that loads it.
fn export(
    arguments: TokenStream,
    function: TokenStream,
    load: proc_macro2::TokenStream,
    export: proc_macro2::TokenStream,
    config_position: usize,
) -> TokenStream {
    let function = parse_macro_input!(function as ItemFn);
    let name = &function.sig.ident;
    let (mut schema, mut crds) = (derived_schema(function.sig.inputs.get(config_position)), Vec::new());
    let parser = syn::meta::parser(|argument| {
        if argument.path.is_ident("schema") {
            let text: Expr = argument.value()?.parse()?;
            schema = quote!(::core::option::Option::Some(::std::string::String::from(#text)));
        } else if argument.path.is_ident("crds") {
            let types;
            syn::parenthesized!(types in argument.input);
            crds.extend(types.parse_terminated(Type::parse, Token![,])?);
        } else {
            return Err(argument.error("expected `schema = \"JSON\"` or `crds(TYPE, ...)`"));
        }
        Ok(())
    });
    parse_macro_input!(arguments with parser);
    let definitions = (!crds.is_empty()).then(|| quote!(::pintle_sdk::export_definitions!(PintleComponent);));

    quote! {
        #function

        const _: () = {
            struct PintleComponent;

            impl ::pintle_sdk::__private::Component for PintleComponent {
                fn config_schema() -> ::core::option::Option<::std::string::String> {
                    #schema
                }

                fn custom_resources() -> ::std::vec::Vec<::pintle_sdk::serde_json::Value> {
                    ::std::vec![#(::pintle_sdk::__private::custom_resource::<#crds>()),*]
                }

                fn load() -> ::pintle_sdk::Result<::pintle_sdk::__private::Loaded> {
                    ::pintle_sdk::__private::#load(#name)
                }
            }

            ::pintle_sdk::#export!(PintleComponent);
            #definitions
        };
    }
    .into()
}

fn derived_schema(parameter: Option<&FnArg>) -> proc_macro2::TokenStream {
    let Some(FnArg::Typed(parameter)) = parameter else { return quote!(::core::option::Option::None) };
    let Type::Reference(reference) = &*parameter.ty else { return quote!(::core::option::Option::None) };
    let config = &reference.elem;
    quote!({
        use ::pintle_sdk::__private::{Derived as _, NotDerived as _};
        (&::pintle_sdk::__private::Config::<#config>::NEW).schema()
    })
}

#[proc_macro_derive(Resource, attributes(resource))]
pub fn resource(input: TokenStream) -> TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    derive_resource(&input).unwrap_or_else(syn::Error::into_compile_error).into()
}

fn derive_resource(input: &DeriveInput) -> syn::Result<proc_macro2::TokenStream> {
    let name = &input.ident;
    let mut api_version: Option<LitStr> = None;
    let mut kind = LitStr::new(&name.to_string(), name.span());
    let (mut fields, mut short_names, mut columns) = (Vec::new(), Vec::<LitStr>::new(), Vec::new());
    for attribute in input.attrs.iter().filter(|it| it.path().is_ident("resource")) {
        attribute.parse_nested_meta(|argument| {
            if argument.path.is_ident("api_version") {
                api_version = Some(argument.value()?.parse()?);
            } else if argument.path.is_ident("kind") {
                kind = argument.value()?.parse()?;
            } else if argument.path.is_ident("plural") {
                let plural: LitStr = argument.value()?.parse()?;
                fields.push(quote!("plural": #plural));
            } else if argument.path.is_ident("short_name") {
                short_names.push(argument.value()?.parse()?);
            } else if argument.path.is_ident("cluster_scoped") {
                fields.push(quote!("clusterScoped": true));
            } else if argument.path.is_ident("storage") {
                fields.push(quote!("storage": true));
            } else if argument.path.is_ident("column") {
                columns.push(column(&argument)?);
            } else {
                let expected = "`api_version`, `kind`, `plural`, `short_name`, `cluster_scoped`, `storage` or `column`";
                return Err(argument.error(format!("expected {expected}")));
            }
            Ok(())
        })?;
    }
    let api_version = api_version
        .ok_or_else(|| syn::Error::new(name.span(), "add `#[resource(api_version = \"GROUP/VERSION\")]`"))?;
    let (impl_generics, type_generics, where_clause) = input.generics.split_for_impl();

    Ok(quote! {
        impl #impl_generics ::pintle_sdk::Resource for #name #type_generics #where_clause {
            const API_VERSION: &'static str = #api_version;
            const KIND: &'static str = #kind;

            fn object_meta(&self) -> &::pintle_sdk::ObjectMeta {
                &self.metadata
            }

            fn definition() -> ::pintle_sdk::serde_json::Value {
                ::pintle_sdk::serde_json::json!({#(#fields,)* "shortNames": [#(#short_names),*], "columns": [#(#columns),*]})
            }
        }
    })
}

/// A printer column, as the JSON of a CRD.
fn column(argument: &syn::meta::ParseNestedMeta) -> syn::Result<proc_macro2::TokenStream> {
    let mut parts = [("name", None), ("path", None), ("type", Some(LitStr::new("string", argument.input.span())))];
    argument.parse_nested_meta(|part| {
        let slot = parts.iter_mut().find(|(name, _)| part.path.is_ident(name));
        slot.ok_or_else(|| part.error("expected `name`, `path` or `type`"))?.1 = Some(part.value()?.parse()?);
        Ok(())
    })?;
    let [(_, Some(name)), (_, Some(path)), (_, Some(kind))] = parts else {
        return Err(argument.error("a column needs a `name` and a `path`"));
    };
    Ok(quote!({"name": #name, "jsonPath": #path, "type": #kind}))
}
