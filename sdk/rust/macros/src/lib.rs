//! The attributes and derives of `pintle-sdk`, which re-exports and documents them.

use proc_macro::TokenStream;
use quote::quote;
use syn::{DeriveInput, Expr, ItemFn, LitStr, parse_macro_input};

#[proc_macro_attribute]
pub fn predicate(arguments: TokenStream, function: TokenStream) -> TokenStream {
    export(arguments, function, quote!(predicate), quote!(export_predicate))
}

#[proc_macro_attribute]
pub fn controller(arguments: TokenStream, function: TokenStream) -> TokenStream {
    export(arguments, function, quote!(controller), quote!(export_controller))
}

/// Keeps the function as it is, and beside it makes a component that loads it.
fn export(
    arguments: TokenStream,
    function: TokenStream,
    load: proc_macro2::TokenStream,
    export: proc_macro2::TokenStream,
) -> TokenStream {
    let mut schema = quote!(::core::option::Option::None);
    let parser = syn::meta::parser(|argument| {
        if !argument.path.is_ident("schema") {
            return Err(argument.error("the only argument is `schema = \"JSON\"`"));
        }
        let text: Expr = argument.value()?.parse()?;
        schema = quote!(::core::option::Option::Some(#text));
        Ok(())
    });
    parse_macro_input!(arguments with parser);
    let function = parse_macro_input!(function as ItemFn);
    let name = &function.sig.ident;

    quote! {
        #function

        const _: () = {
            struct PintleComponent;

            impl ::pintle_sdk::__private::Component for PintleComponent {
                const CONFIG_SCHEMA: ::core::option::Option<&'static str> = #schema;

                fn load() -> ::pintle_sdk::Result<::pintle_sdk::__private::Loaded> {
                    ::pintle_sdk::__private::#load(#name)
                }
            }

            ::pintle_sdk::#export!(PintleComponent);
        };
    }
    .into()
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
    for attribute in input.attrs.iter().filter(|it| it.path().is_ident("resource")) {
        attribute.parse_nested_meta(|argument| {
            if argument.path.is_ident("api_version") {
                api_version = Some(argument.value()?.parse()?);
            } else if argument.path.is_ident("kind") {
                kind = argument.value()?.parse()?;
            } else {
                return Err(argument.error("expected `api_version` or `kind`"));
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
        }
    })
}
