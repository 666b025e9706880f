# Installs this checkout, as editable, into its own .venv. Set $env:PYTHON to choose the interpreter.
[CmdletBinding()]
param()

function Stop-Install($Message) {
    [Console]::Error.WriteLine("Error: $Message")
    exit 1
}

function Test-Recent($Python) {
    if (-not (Get-Command $Python -CommandType Application -ErrorAction Ignore) -and -not [IO.File]::Exists($Python)) {
        return $false
    }
    try { & $Python -c 'import sys; sys.exit(sys.version_info < (3, 11))' *> $null } catch { return $false }
    return $LASTEXITCODE -eq 0
}

# Windows PowerShell would otherwise stop at the first line that a program writes to stderr.
$ErrorActionPreference = 'Continue'
$project = "$PSScriptRoot/pyproject.toml"
if (-not $PSScriptRoot -or -not [IO.File]::Exists($project) -or
    [IO.File]::ReadAllText($project) -notmatch '(?m)^name = "openprism-fusion"') {
    Stop-Install 'install.ps1 installs the checkout that it is in. Clone OpenPrism, and run it from there.'
}
$venv = [IO.Path]::Combine($PSScriptRoot, '.venv')
$own = [IO.Path]::Combine($venv, $(if ($env:OS -eq 'Windows_NT') { 'Scripts\python.exe' } else { 'bin/python' }))
$uv = Get-Command uv -CommandType Application -ErrorAction Ignore

if ($env:PYTHON -and -not (Test-Recent $env:PYTHON)) {
    Stop-Install "PYTHON=$env:PYTHON is not Python 3.11 or later. Name another, or unset it."
}
if (Test-Recent $own) {
    Write-Output 'Keeping the .venv that is there, and its Python. To start afresh, run uninstall.ps1 first.'
} else {
    $python = $null
    foreach ($name in $env:PYTHON, 'python3', 'python', 'py', 'python3.14', 'python3.13', 'python3.12', 'python3.11') {
        if ($name -and (Test-Recent $name)) {
            $python = $name
            break
        }
    }
    if ($uv) {
        & uv venv --quiet --clear --python $(if ($python -and $python -ne 'py') { $python } else { '>=3.11' }) $venv
    } elseif ($python) {
        & $python -m venv --clear --without-pip $venv
    } else {
        Stop-Install 'OpenPrism needs Python 3.11 or later. Install it, or uv, and run this again.'
    }
    if ($LASTEXITCODE) { Stop-Install "$venv could not be made. The reason is above." }
}

Write-Output "Installing into $venv"
Push-Location -LiteralPath $PSScriptRoot
try {
    if ($uv) {
        & uv pip install --python $own --quiet --editable .
    } else {
        & $own -m ensurepip > $null
        if ($LASTEXITCODE) { Stop-Install 'This Python has no pip. Install uv, and run this again.' }
        & $own -m pip install --disable-pip-version-check --quiet --editable .
    }
    if ($LASTEXITCODE) { Stop-Install 'The packages could not be installed. Mend what is reported above, and run this again.' }
    & $own -m openprism.setup.checkout installed
    exit $LASTEXITCODE
} finally {
    Pop-Location
}
