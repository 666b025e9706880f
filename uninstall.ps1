# Removes this checkout's .venv and build output. Settings and history stay.
[CmdletBinding()]
param()

$ErrorActionPreference = 'Stop'
$project = "$PSScriptRoot/pyproject.toml"
if (-not $PSScriptRoot -or -not [IO.File]::Exists($project) -or
    [IO.File]::ReadAllText($project) -notmatch '(?m)^name = "openprism-fusion"') {
    [Console]::Error.WriteLine("Error: uninstall.ps1 works only inside OpenPrism's checkout. Nothing was removed.")
    exit 1
}

$own = "$PSScriptRoot/.venv/" + $(if ($env:OS -eq 'Windows_NT') { 'Scripts/python.exe' } else { 'bin/python' })
try { & $own -m openprism.setup.checkout leaving 2> $null } catch { Write-Verbose 'The venv is missing or broken.' }

$folders = @('.venv', 'build', 'dist' | ForEach-Object { "$PSScriptRoot/$_" })
$folders += [IO.Directory]::GetDirectories($PSScriptRoot, '*.egg-info')
foreach ($pattern in '*.egg-info', '__pycache__') {
    $folders += [IO.Directory]::GetDirectories("$PSScriptRoot/src", $pattern, 'AllDirectories')
}
foreach ($folder in $folders) {
    try {
        # Unlike Remove-Item in Windows PowerShell, this does not follow links.
        if ([IO.Directory]::Exists($folder)) { [IO.Directory]::Delete($folder, $true) }
    } catch {
        [Console]::Error.WriteLine("Error: $folder could not be removed. Close any host that runs OpenPrism, and run this again.")
        exit 1
    }
}
Write-Output 'Removed .venv and the build output. Your .env, providers.json and history are kept.'
exit 0
