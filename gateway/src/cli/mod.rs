//! The command line. Exit status: 0 done, 1 failed or refused, 2 wrong usage.

mod args;
mod chat;
mod check;
mod client;
mod dev;
mod install;
mod logging;
mod output;
mod scan;
mod serve;

use std::process::ExitCode;

use clap::Parser;

use self::{args::*, client::Client, install::Workshop, output::Show};
use crate::{
    admin::{Gateway, Operation, Warnings},
    config::{Home, Settings},
    error::{Error, Result},
    host::reaper,
    package::{self, typescript},
    sandbox,
    text::printable,
};

pub fn main() -> ExitCode {
    run(Cli::parse()).unwrap_or_else(|error| {
        eprintln!("error: {}", printable(&error.to_string()));
        ExitCode::FAILURE
    })
}

fn run(Cli { home, json, command }: Cli) -> Result<ExitCode> {
    let command = match command {
        Command::Internal(job) => return internal(job).map(|()| ExitCode::SUCCESS),
        Command::Serve { listen } => {
            return serve::run(Home::open(home)?, listen, "info").map(|()| ExitCode::SUCCESS);
        }
        Command::Operate(Operate::Plugin(Plugin::Scan(scan))) => {
            return Ok(output::print(&serve::runtime(1)?.block_on(scan.run(home))?, json));
        }
        Command::Operate(Operate::Plugin(Plugin::Dev(dev))) => return dev.run().map(|()| ExitCode::SUCCESS),
        Command::Operate(command) => command,
    };
    let _log = logging::start("off")?;
    serve::runtime(1)?.block_on(async {
        let home = Home::open(home)?;
        let session = Session { client: Client::connect(home.clone()).await?, home, json };
        let outcome = session.operate(command).await;
        session.client.close().await;
        outcome
    })
}

fn internal(job: Internal) -> Result<()> {
    match job {
        Internal::Launch => _ = sandbox::helper::launch().map_err(Error::internal)?,
        Internal::Scan => package::scan::apart::answer().map_err(Error::internal)?,
        Internal::Reap => reaper::reap(),
        Internal::Compile { folder } => typescript::compile(&folder)?,
    }
    Ok(())
}

struct Session {
    client: Client,
    home: Home,
    json: bool,
}

impl Session {
    async fn operate(&self, command: Operate) -> Result<ExitCode> {
        match command {
            Operate::Plugin(Plugin::List(list)) => self.show_with_warnings(list).await,
            Operate::Plugin(Plugin::Info(info)) => self.show(info).await,
            Operate::Plugin(Plugin::Logs(_)) if !self.client.has_server() => Err(Error::invalid(
                "no gateway is serving this home, and logs are kept in its memory; its stderr has the same lines",
            )),
            Operate::Plugin(Plugin::Logs(logs)) => self.show(logs).await,
            Operate::Plugin(Plugin::Enable(enable)) => self.show(enable).await,
            Operate::Plugin(Plugin::Disable(disable)) => self.show(disable).await,
            Operate::Plugin(Plugin::Reload(reload)) => self.show(reload).await,
            Operate::Plugin(Plugin::Remove(remove)) => self.show(remove).await,
            Operate::Plugin(Plugin::Install(install)) => {
                self.in_workshop(async |it| it.install(install).await).await
            }
            Operate::Plugin(Plugin::Update(update)) => {
                self.in_workshop(async |it| it.update(update).await).await
            }
            Operate::Plugin(Plugin::Rollback(rollback)) => {
                self.in_workshop(async |it| it.roll_back(rollback).await).await
            }
            Operate::Plugin(Plugin::Config(configure)) => self.show(configure).await,
            Operate::Plugin(Plugin::Check(check)) => self.in_workshop(async |it| it.check(check).await).await,
            Operate::Plugin(Plugin::Scan(_) | Plugin::Dev(_)) => unreachable!("these open no session"),
            Operate::Plugin(Plugin::Route(Route::List(list))) => self.show(list).await,
            Operate::Plugin(Plugin::Route(Route::Enable(enable))) => self.show(enable).await,
            Operate::Plugin(Plugin::Route(Route::Disable(disable))) => self.show(disable).await,
            Operate::Tool(Tool::List(list)) => self.show(list).await,
            Operate::Tool(Tool::Call(call)) => self.show(call).await,
            Operate::Agent(Agent::List(list)) => self.show_with_warnings(list).await,
            Operate::Agent(Agent::Add(add)) => self.show(add).await,
            Operate::Agent(Agent::Set(set)) => self.show(set).await,
            Operate::Agent(Agent::Remove(remove)) => self.show(remove).await,
            Operate::Model(Model::List(list)) => self.show(list).await,
            Operate::Model(Model::Add(add)) => self.show(add).await,
            Operate::Model(Model::Remove(remove)) => self.show(remove).await,
            Operate::Connection(Connection::List(list)) => self.show(list).await,
            Operate::Connection(Connection::Add(add)) => self.show(add).await,
            Operate::Connection(Connection::Remove(remove)) => self.show(remove).await,
            Operate::Policy(Policy::List(list)) => self.show_with_warnings(list).await,
            Operate::Policy(Policy::Scope(scope)) => self.show_with_warnings(scope).await,
            Operate::Slot(Slot::List(list)) => self.show_with_warnings(list).await,
            Operate::Slot(Slot::Set(set)) => self.show(set).await,
            Operate::Slot(Slot::Clear(clear)) => self.show(clear).await,
            Operate::Approval(Approval::List(list)) => self.show(list).await,
            Operate::Approval(Approval::Allow(allow)) => self.show(allow).await,
            Operate::Approval(Approval::Deny(deny)) => self.show(deny).await,
            Operate::Outbox(Outbox::List(list)) => self.show(list).await,
            Operate::Outbox(Outbox::Retry(retry)) => self.show(retry).await,
            Operate::Outbox(Outbox::Discard(discard)) => self.show(discard).await,
            Operate::Run(run) => self.show(run).await,
            Operate::Chat(chat) => {
                Ok(if chat.run(&self.client).await? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
            }
        }
    }

    async fn show<O: Operation<Reply: Show>>(&self, operation: O) -> Result<ExitCode> {
        Ok(output::print(&self.client.perform(operation).await?, self.json))
    }

    /// Runs `work` on a gateway of this process's own, which starts no plugin.
    async fn in_workshop<T: Show>(&self, work: impl AsyncFnOnce(Workshop) -> Result<T>) -> Result<ExitCode> {
        let gateway = match &self.client {
            Client::Alone(gateway) => gateway.clone(),
            Client::Server { .. } => Gateway::open(Settings::load(self.home.clone())?).await?,
        };
        let outcome =
            Box::pin(work(Workshop { gateway: &gateway, client: &self.client, is_json: self.json })).await;
        if self.client.has_server() {
            gateway.close().await;
        }
        Ok(output::print(&outcome?, self.json))
    }

    async fn show_with_warnings<O: Operation<Reply: Show>>(&self, operation: O) -> Result<ExitCode> {
        let status = self.show(operation).await?;
        for warning in self.client.perform(Warnings {}).await? {
            eprintln!("warning: {}", printable(&warning));
        }
        Ok(status)
    }
}
